#include "tools/ferry/shape_options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <span>
#include <string_view>

#include "tools/ferry/failure.hpp"
#include "tools/ferry/names.hpp"

namespace ferry {
namespace {

// Returns the value's position among the names, or 0 if it was not given.
int choose(std::string_view option, const std::string& value, std::span<const char* const> names) {
  if (value.empty()) return 0;
  const auto found = std::ranges::find(names, value);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  fail_usage("{} '{}' is unknown; use {}", option, value, fmt::join(names, " or "));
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

void choose_operation(const ShapeOptions& options, Shape& shape) {
  const std::string& name = options.operation;
  const auto* gemm = std::ranges::find(kGemmNames, name);
  const auto* collective = std::ranges::find(kCollectiveNames, name);
  if (name == "ag-gemm-k") {  // as tables and benchmarks spell it
    shape.gemm = FERRY_AG_GEMM_K;
  } else if (gemm != kGemmNames.end()) {
    shape.gemm = static_cast<ferry_gemm_operation>(gemm - kGemmNames.begin());
  } else if (collective != kCollectiveNames.end()) {
    shape.collective =
        static_cast<ferry_collective_operation>(collective - kCollectiveNames.begin());
  } else {
    fail_usage("{}; use {}, {}",
               name.empty() ? "no operation was named" : "operation '" + name + "' is unknown",
               fmt::join(std::span(kGemmNames).subspan(1), ", "),
               fmt::join(kCollectiveNames, ", "));
  }
}

void settle_gemm(const ShapeOptions& options, Shape& shape) {
  if (shape.dtype == FERRY_F32) {
    fail_usage("--dtype f32 is for collectives; {} takes bf16 or f16", shape.name());
  }
  const bool along_k = choose("--shard", options.shard, std::array{"m", "k"}) == 1;
  if (shape.gemm == FERRY_AG_GEMM) {
    if (along_k) shape.gemm = FERRY_AG_GEMM_K;
  } else if (!options.shard.empty() && along_k == (shape.gemm == FERRY_GEMM_AG)) {
    fail_usage("--shard {} cannot go with {}, which splits A along {}", options.shard,
               options.operation, along_k ? 'M' : 'K');
  }
}

void settle_collective(const ShapeOptions& options, Shape& shape) {
  for (const auto& [option, given] : {std::pair{"--shard", !options.shard.empty()},
                                      {"--b-layout", !options.b_layout.empty()},
                                      {"--gemm", !options.gemm.empty()},
                                      {"--tile", !options.tile.empty()},
                                      {"--k-slices", options.k_slices.has_value()},
                                      {"--group-m", options.group_m.has_value()},
                                      {"--queues", options.queues.has_value()}}) {
    if (given) fail_usage("{} is for a GEMM, and {} has none", option, shape.name());
  }
  if (!options.m && !options.n && !options.k) return;
  shape.m = options.m.value_or(1);
  shape.n = options.n.value_or(options.k.value_or(1));
  if (shape.input_length() > FERRY_MAX_COUNT) {
    fail_usage("{} is too large: the limit is {} elements", shape.title(), FERRY_MAX_COUNT);
  }
}

ferry_tuning resolve_tuning(const ShapeOptions& options) {
  const auto count = [](std::string_view option, std::optional<int64_t> value) {
    return static_cast<int32_t>(within(option, value, INT32_MAX, 0));
  };
  ferry_tuning tuning = {sizeof tuning};
  tuning.mover = choose("--mover", options.mover, kMoverNames);
  tuning.gemm = choose("--gemm", options.gemm, kMultiplierNames);
  tuning.issuer = choose("--issuer", options.issuer, kIssuerNames);
  tuning.form = choose("--form", options.form, kFormNames);
  tuning.route = choose("--route", options.route, kRouteNames);
  tuning.direction = choose("--direction", options.direction, kDirectionNames);
  tuning.chunk_bytes = within("--chunk-bytes", options.chunk_bytes, INT64_MAX, 0);
  tuning.mover_units = count("--mover-units", options.mover_units);
  tuning.k_slices = count("--k-slices", options.k_slices);
  tuning.group_m = count("--group-m", options.group_m);
  tuning.queues = count("--queues", options.queues);
  if (!options.tile.empty()) parse_tile(options.tile, tuning);
  return tuning;
}

}  // namespace

Shape resolve_shape(const ShapeOptions& options) {
  Shape shape;
  choose_operation(options, shape);
  shape.ranks = static_cast<int>(within("--ranks", options.ranks, FERRY_MAX_RANKS, shape.ranks));
  shape.m = within("M (-m)", options.m, FERRY_MAX_DIMENSION, shape.m);
  shape.n = within("N (-n)", options.n, FERRY_MAX_DIMENSION, shape.n);
  shape.k = within("K (-k)", options.k, FERRY_MAX_DIMENSION, shape.k);
  shape.dtype = static_cast<ferry_dtype>(choose("--dtype", options.dtype, kDtypeNames));
  shape.b_layout = static_cast<ferry_layout>(choose("--b-layout", options.b_layout, kLayoutNames));
  shape.tuning = resolve_tuning(options);
  if (shape.collective) {
    settle_collective(options, shape);
  } else {
    settle_gemm(options, shape);
  }
  return shape;
}

}  // namespace ferry
