#include "tools/ferry/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <span>
#include <string_view>

#include "base/text.hpp"
#include "runtime/plan/names.hpp"
#include "tools/common/failure.hpp"
#include "tools/common/norm_reference.hpp"

namespace ferry::cli {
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
  const size_t cross = std::min(text.find_first_of("xX"), text.size() - 1);
  tuning.tile_m = parse_number<int32_t>(text.substr(0, cross)).value_or(0);
  tuning.tile_n = parse_number<int32_t>(text.substr(cross + 1)).value_or(0);
  if (tuning.tile_m <= 0 || tuning.tile_n <= 0) {
    fail_usage("--tile is '{}'; it must be rows x columns, such as 128x256", text);
  }
}

void choose_operation(const ShapeOptions& options, Shape& shape) {
  const std::string& name = options.operation;
  const auto* collective = std::ranges::find(kCollectiveNames, name);
  if (const auto gemm = find_gemm(name)) {
    shape.gemm = *gemm;
  } else if (collective != kCollectiveNames.end()) {
    shape.collective =
        static_cast<ferry_collective_operation>(collective - kCollectiveNames.begin());
  } else {
    std::string gemms;
    for (const Shape& each : every_gemm()) gemms += fmt::format("{}, ", each.info().name);
    fail_usage("{}; use {}{}",
               name.empty() ? "no operation was named" : "operation '" + name + "' is unknown",
               gemms, fmt::join(kCollectiveNames, ", "));
  }
}

void settle_gemm_shape(const ShapeOptions& options, Shape& shape) {
  if (shape.dtype == FERRY_F32) {
    fail_usage("--dtype f32 is for collectives; {} takes bf16 or f16", shape.name());
  }
  shape.swiglu = options.swiglu;
  if (shape.swiglu && shape.info().gathers_a == 0) {
    fail_usage("--swiglu is for ag-gemm, not for {}", shape.name());
  }
  if (shape.swiglu && shape.b_layout != FERRY_LAYOUT_NK) fail_usage("--swiglu needs --b-layout nk");
  const bool along_k = choose("--shard", options.shard, std::array{"m", "k"}) == 1;
  if (options.shard.empty() || along_k == (shape.info().a_split == FERRY_DIMENSION_K)) return;
  const auto sibling = find_gemm(options.operation + '-' + options.shard);
  if (!sibling) {
    fail_usage("--shard {} cannot go with {}, which splits A along {}", options.shard,
               options.operation, along_k ? 'M' : 'K');
  }
  shape.gemm = *sibling;
}

void settle_collective_shape(const ShapeOptions& options, Shape& shape) {
  for (const auto& [option, given] : {std::pair{"--shard", !options.shard.empty()},
                                      {"--b-layout", !options.b_layout.empty()},
                                      {"--swiglu", options.swiglu},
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

void settle_norm(const ShapeOptions& options, Shape& shape) {
  if (options.norm.empty()) {
    if (!options.eps && options.quantize.empty()) return;
    fail_usage("{} is for a norm; add --norm rms", options.eps ? "--eps" : "--quantize");
  }
  if (!shape.sums() || !shape.replicated()) {
    fail_usage("--norm is for all-reduce and gemm-ar, not {}", shape.name());
  }
  const double eps = options.eps.value_or(1e-6);
  if (std::isnan(eps) || eps < 0 || eps > FLT_MAX) {
    fail_usage("--eps is {}; it must be finite in fp32, and not negative", eps);
  }
  const int fp8 = FERRY_E4M3FN + choose("--quantize", options.quantize, kFp8Names);
  shape.norm = {.size = sizeof(ferry_norm),
                .eps = static_cast<float>(eps),
                .unit_offset = choose("--norm", options.norm, std::array{"rms", "gemma"}),
                .quantize = options.quantize.empty() ? 0 : fp8};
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

Fp8Operands read_fp8_options(const ShapeOptions& options, const Shape& shape) {
  if (shape.collective) fail_usage("--fp8 is for a GEMM, and {} has none", shape.name());
  if (shape.b_layout != FERRY_LAYOUT_NK) fail_usage("FP8 operands need --b-layout nk");
  const auto both = [](std::string_view option, const std::string& words, const auto& names) {
    const size_t comma = words.find(',');
    if (comma == 0 || comma == words.size() - 1) fail_usage("{} '{}' lacks a word", option, words);
    return std::pair(choose(option, words.substr(0, comma), names),
                     choose(option, words.substr(comma + 1), names));
  };
  Fp8Operands fp8{.fast_accumulation = options.fast_accumulation};
  if (!options.fp8.empty()) {
    const auto [a, b] = both("--fp8", options.fp8, kFp8Names);
    fp8.a.dtype = static_cast<ferry_dtype>(FERRY_E4M3FN + a);
    fp8.b.dtype = static_cast<ferry_dtype>(FERRY_E4M3FN + b);
  }
  if (!options.scaling.empty()) {
    const auto [a, b] = both("--scaling", options.scaling, kScalingNames);
    fp8.a.scaling = static_cast<ferry_scaling>(a);
    fp8.b.scaling = static_cast<ferry_scaling>(b);
  }
  return fp8;
}

void require_no_fp8_options(const ShapeOptions& options) {
  if (options.scaling.empty() && !options.fast_accumulation) return;
  fail_usage("{} is for FP8 operands; add --fp8 e4m3fn",
             options.fast_accumulation ? "--fast-accumulation" : "--scaling");
}

Shape resolve_shape(const ShapeOptions& options) {
  Shape shape;
  choose_operation(options, shape);
  shape.ranks = static_cast<int>(within("--ranks", options.ranks, FERRY_MAX_RANKS, shape.ranks));
  shape.m = within("M (-m)", options.m, FERRY_MAX_DIMENSION, shape.m);
  shape.n = within("N (-n)", options.n, FERRY_MAX_DIMENSION, shape.n);
  shape.k = within("K (-k)", options.k, FERRY_MAX_DIMENSION, shape.k);
  if (options.dtype == "fp8" || std::ranges::count(kFp8Names, options.dtype) > 0) {
    fail_usage("--dtype '{}' is no type of C; for FP8 operands, run and plan take --fp8 {}",
               options.dtype, fmt::join(kFp8Names, " or "));
  }
  shape.dtype = static_cast<ferry_dtype>(choose("--dtype", options.dtype, kDtypeNames));
  shape.b_layout =
      static_cast<ferry_layout>(choose("--b-layout", options.b_layout, std::array{"nk", "kn"}));
  shape.tuning = resolve_tuning(options);
  if (shape.collective) {
    settle_collective_shape(options, shape);
  } else {
    settle_gemm_shape(options, shape);
  }
  settle_norm(options, shape);
  if (!options.fp8.empty()) shape.fp8 = read_fp8_options(options, shape);
  return shape;
}

}  // namespace ferry::cli
