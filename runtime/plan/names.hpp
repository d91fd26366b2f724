// The words for a plan's choices. Each list is in the order of its enum.
#pragma once

#include <array>

namespace ferry {

inline constexpr std::array kCollectiveNames = {"all-gather", "all-to-all", "all-reduce",
                                                "reduce-scatter"};
inline constexpr std::array kElementNames = {"bf16",   "f16",      "f32", "byte",
                                             "e4m3fn", "e4m3fnuz", "e5m2"};
inline constexpr std::array kScalingNames = {"tensor", "rows", "blocks"};
inline constexpr std::array kMoverNames = {"auto", "engine", "cu", "load"};
inline constexpr std::array kIssuerNames = {"auto", "host", "kernel"};
inline constexpr std::array kFormNames = {"auto", "one-stage", "two-stage", "write", "engine"};
inline constexpr std::array kDirectionNames = {"auto", "push", "pull"};
inline constexpr std::array kRouteNames = {"auto", "direct", "ring"};
inline constexpr std::array kMultiplierNames = {"auto", "ferry", "vendor"};

}  // namespace ferry
