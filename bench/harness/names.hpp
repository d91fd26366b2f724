// The words for Ferry's enumerations, indexed by their values.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace ferry::bench {

template <size_t N>
using Names = std::array<std::string_view, N>;

inline constexpr Names<5> kFusedGemms{"ag-gemm", "ag-gemm-k", "gemm-ag", "gemm-rs", "gemm-ar"};
// Passive peers compute nothing, so they cannot take part in the GEMMs that sum.
inline constexpr Names<3> kGemms{"ag-gemm", "ag-gemm-k", "gemm-ag"};
inline constexpr Names<4> kCollectives{"all-gather", "all-to-all", "all-reduce", "reduce-scatter"};
inline constexpr Names<3> kDtypes{"bf16", "f16", "f32"};
inline constexpr Names<4> kMovers{"auto", "engine", "cu", "load"};
inline constexpr Names<3> kIssuers{"auto", "host", "kernel"};
inline constexpr Names<5> kForms{"auto", "one-stage", "two-stage", "write", "engine"};
inline constexpr Names<3> kMultipliers{"auto", "ferry", "vendor"};
inline constexpr Names<3> kCarriers{"nothing", "engine", "cu"};

// Ends the name of a row that sweeps no settings, but runs with these.
inline std::string settings_suffix(const std::string& settings) {
  return settings.empty() ? "" : "/settings:" + settings;
}

}  // namespace ferry::bench
