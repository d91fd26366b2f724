#include "tools/ferry/shape_options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <string_view>

#include "tools/ferry/failure.hpp"

namespace ferry {
namespace {

using Names = std::initializer_list<std::string_view>;

// Returns the value's position among `provided`, or 0 if it was not given.
int choose(std::string_view option, const std::string& value, Names provided, Names planned = {}) {
  if (value.empty()) return 0;
  const auto* found = std::ranges::find(provided, value);
  if (found != provided.end()) return static_cast<int>(found - provided.begin());
  const bool is_planned = std::ranges::find(planned, value) != planned.end();
  fail_usage("{} '{}' is {}; use {}", option, value,
             is_planned ? "not available in this version" : "unknown", fmt::join(provided, " or "));
}

int64_t within(std::string_view option, std::optional<int64_t> value, int64_t most,
               int64_t fallback) {
  if (!value) return fallback;
  if (*value < 1 || *value > most) {
    fail_usage("{} is {}; it must be from 1 to {}", option, *value, most);
  }
  return *value;
}

void parse_tile(std::string_view text, ferry_tuning& tuning) {
  const auto parse = [](std::string_view digits, int32_t& value) {
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    return error == std::errc() && end == digits.end() && value > 0;
  };
  const size_t cross = text.find_first_of("xX");
  if (cross == std::string_view::npos || !parse(text.substr(0, cross), tuning.tile_m) ||
      !parse(text.substr(cross + 1), tuning.tile_n)) {
    fail_usage("--tile is '{}'; it must be rows x columns, such as 128x256", text);
  }
}

}  // namespace

Shape resolve_shape(const ShapeOptions& options) {
  if (options.operation.empty()) fail_usage("no operation was named; use ag-gemm");
  choose("operation", options.operation, {"ag-gemm"},
         {"gemm-ag", "gemm-rs", "gemm-ar", "all-gather", "reduce-scatter", "all-reduce",
          "all-to-all"});
  choose("--shard", options.shard, {"m"}, {"k"});
  choose("--mover", options.mover, {"auto", "engine"}, {"cu", "load"});
  if (options.dtype == "f32")
    fail_usage("--dtype f32 is for collectives; ag-gemm takes bf16 or f16");

  Shape shape;
  shape.ranks = static_cast<int>(within("--ranks", options.ranks, FERRY_MAX_RANKS, shape.ranks));
  shape.m = within("M (-m)", options.m, FERRY_MAX_DIMENSION, shape.m);
  shape.n = within("N (-n)", options.n, FERRY_MAX_DIMENSION, shape.n);
  shape.k = within("K (-k)", options.k, FERRY_MAX_DIMENSION, shape.k);

  // Each list is in the order of its enum.
  shape.dtype = static_cast<ferry_dtype>(choose("--dtype", options.dtype, {"bf16", "f16"}));
  shape.b_layout = static_cast<ferry_layout>(choose("--b-layout", options.b_layout, {"nk", "kn"}));
  ferry_tuning& tuning = shape.tuning;
  tuning.route = choose("--route", options.route, {"auto", "direct", "ring"});
  tuning.direction = choose("--direction", options.direction, {"auto", "push", "pull"});
  if (tuning.route == FERRY_ROUTE_RING && tuning.direction == FERRY_DIRECTION_PULL) {
    fail_usage("--route ring only pushes, so it cannot go with --direction pull");
  }
  tuning.chunk_bytes = within("--chunk-bytes", options.chunk_bytes, INT64_MAX, 0);
  tuning.k_slices = static_cast<int32_t>(within("--k-slices", options.k_slices, INT32_MAX, 0));
  tuning.group_m = static_cast<int32_t>(within("--group-m", options.group_m, INT32_MAX, 0));
  if (!options.tile.empty()) parse_tile(options.tile, tuning);
  return shape;
}

}  // namespace ferry
