#include "runtime/plan/problem.hpp"

#include <algorithm>
#include <functional>

#include "base/in_range.hpp"
#include "runtime/plan/area.hpp"

namespace ferry {
namespace {

Rect block_of(const Dimension& rows, bool own_rows, const Dimension& columns, bool own_columns,
              int rank) {
  return {own_rows ? rows.first(rank) : 0, own_rows ? rows.count(rank) : rows.size,
          own_columns ? columns.first(rank) : 0, own_columns ? columns.count(rank) : columns.size};
}

// Each rank's part of a dimension: the caller's counts, once checked, or else the even split.
std::vector<int32_t> split_counts(int64_t total, int ranks, const int64_t* given,
                                  const char* name) {
  std::vector<int32_t> counts(ranks);
  int64_t sum = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    const int64_t count = given != nullptr ? given[rank] : even_share(total, ranks, rank);
    if (count < 0 || count > total) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "{0}_counts[{1}] is {2}; it must be from 0 to {0} = {3}",
           name, rank, count, total);
    }
    counts[rank] = static_cast<int32_t>(count);
    sum += count;
  }
  if (sum != total) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{0}_counts add up to {1}, but {0} is {2}", name, sum,
         total);
  }
  return counts;
}

Dimension read_dimension(const GemmProblem& problem, int64_t size, const int64_t* counts,
                         ferry_dimension dimension, const char* name) {
  const bool split = problem.op().splits(dimension);
  if (!split && counts != nullptr) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{0}_counts is given, but {1} does not split {0}", name,
         problem.op().name);
  }
  return {in_range<int32_t>(size, 0, FERRY_MAX_DIMENSION, name),
          split ? split_counts(size, problem.ranks, counts, name) : std::vector<int32_t>()};
}

void widen_by(Dimension& n, const Dimension& more) {
  if (more.size > FERRY_MAX_DIMENSION - n.size) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "the n of all Bs add up to more than {}",
         FERRY_MAX_DIMENSION);
  }
  n.size += more.size;
  std::ranges::transform(n.counts, more.counts, n.counts.begin(), std::plus());
}

}  // namespace

Rect GemmProblem::a_of(int who) const {
  return block_of(m, op().a == FERRY_DIMENSION_M, k, op().a == FERRY_DIMENSION_K, who);
}

Rect GemmProblem::b_of(int who) const {
  return block_of(n, op().b == FERRY_DIMENSION_N, k, op().b == FERRY_DIMENSION_K, who);
}

Rect GemmProblem::c_of(int who) const {
  return block_of(m, op().c == FERRY_DIMENSION_M, n, op().c == FERRY_DIMENSION_N, who);
}

Rect GemmProblem::product_of(int who) const {
  const Rect a = factor_of(who), b = b_of(who);
  return {a.row, a.rows, b.row, b.rows};
}

Rect GemmProblem::factor_of(int who) const {
  return op().moves_a() ? block_of(m, op().c == FERRY_DIMENSION_M, k, false, who) : a_of(who);
}

std::array<int32_t, kMaxPairs> GemmProblem::widths_of(int who) const {
  if (pairs.empty()) return {static_cast<int32_t>(b_of(who).rows)};
  std::array<int32_t, kMaxPairs> widths{};
  for (size_t pair = 0; pair < pairs.size(); ++pair) widths[pair] = pairs[pair].count(who);
  return widths;
}

ScaleSpan GemmProblem::a_span() const {
  if (a_scaling == FERRY_SCALING_BLOCKS) return ScaleSpan::kBlock;
  return moves_scales() && op().a == FERRY_DIMENSION_K ? ScaleSpan::kOwner : ScaleSpan::kWholeRow;
}

ScaleSpan GemmProblem::b_span() const {
  return b_scaling == FERRY_SCALING_BLOCKS ? ScaleSpan::kBlock : ScaleSpan::kWholeRow;
}

bool GemmProblem::has_thin_b() const {
  for (int each = 0; each < ranks; ++each) {
    if (std::ranges::max(widths_of(each)) <= 1 || b_of(each).columns <= 1) return true;
  }
  return false;
}

Tuning read_tuning(const ferry_tuning& tuning) {
  if ((tuning.tile_m == 0) != (tuning.tile_n == 0)) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "tile_m and tile_n must be given together");
  }
  return {checked_enum(tuning.direction, FERRY_DIRECTION_PULL, "direction"),
          checked_enum(tuning.route, FERRY_ROUTE_RING, "route"),
          in_range<int64_t>(tuning.chunk_bytes, 0, INT64_MAX, "chunk_bytes"),
          in_range<int>(tuning.k_slices, 0, INT32_MAX, "k_slices"),
          in_range<int>(tuning.tile_m, 0, INT32_MAX, "tile_m"),
          in_range<int>(tuning.tile_n, 0, INT32_MAX, "tile_n"),
          in_range<int>(tuning.group_m, 0, INT32_MAX, "group_m"),
          checked_enum(tuning.mover, FERRY_MOVER_LOAD, "mover"),
          checked_enum(tuning.issuer, FERRY_ISSUER_KERNEL, "issuer"),
          checked_enum(tuning.form, FERRY_FORM_ENGINE, "form"),
          in_range<int>(tuning.mover_units, 0, INT32_MAX, "mover_units"),
          checked_enum(tuning.phases, FERRY_PHASES_GEMM_ONLY, "phases"),
          checked_enum(tuning.gemm, FERRY_MULTIPLIER_VENDOR, "gemm"),
          in_range<int>(tuning.queues, 0, kMaxRanks, "queues")};
}

int64_t workspace_for_c(const GemmProblem& problem) {
  return workspace_for(problem.m.size, problem.n.size, problem.c_dtype);
}

int64_t even_share(int64_t total, int ranks, int rank) {
  return total / ranks + (rank < total % ranks ? 1 : 0);
}

int64_t even_first(int64_t total, int ranks, int rank) {
  return total / ranks * rank + std::min<int64_t>(rank, total % ranks);
}

GemmProblem read_shape(const ferry_gemm_args& args, int ranks) {
  GemmProblem problem{checked_operation(args.operation),
                      in_range<int>(ranks, 1, kMaxRanks, "ranks")};
  problem.m = read_dimension(problem, args.m, args.m_counts, FERRY_DIMENSION_M, "m");
  problem.n = read_dimension(problem, args.n, args.n_counts, FERRY_DIMENSION_N, "n");
  problem.k = read_dimension(problem, args.k, args.k_counts, FERRY_DIMENSION_K, "k");
  if (args.norm != nullptr && problem.operation != FERRY_GEMM_AR) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} takes no norm; only gemm-ar does", problem.op().name);
  }
  if (args.norm != nullptr && args.m > 0 && args.n > 0) problem.normed = problem.c_dtype;
  return problem;
}

void read_fp8(const ferry_gemm_args& args, GemmProblem& problem) {
  if (args.a_dtype == 0 && args.b_dtype == 0) return;
  const auto fp8 = [](int64_t dtype, const char* name) {
    if (dtype >= FERRY_E4M3FN && dtype <= FERRY_E5M2) return static_cast<ferry_dtype>(dtype);
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is {}; a_dtype and b_dtype must both be 0, or both FP8",
         name, dtype);
  };
  const auto scaling = [](const ferry_scales& scales, const char* name) {
    return in_range<ferry_scaling>(scales.scaling, 0, FERRY_SCALING_BLOCKS, name);
  };
  problem.a_dtype = fp8(args.a_dtype, "a_dtype");
  problem.b_dtype = fp8(args.b_dtype, "b_dtype");
  problem.a_scaling = scaling(args.a_scales, "a_scales.scaling");
  problem.b_scaling = scaling(args.b_scales, "b_scales.scaling");
  problem.fast_accumulation = args.fast_accumulation != 0;
}

void read_products(const ferry_gemm_args& args, GemmProblem& problem) {
  problem.swiglu = in_range<ferry_activation>(args.activation, 0, FERRY_ACTIVATION_SWIGLU,
                                              "activation") == FERRY_ACTIVATION_SWIGLU;
  const bool several = args.more_pair_count > 0;
  if ((several || problem.swiglu) && !problem.gathers_a()) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} cannot have {}: it gathers no A", problem.op().name,
         several ? "more_pairs" : "an activation");
  }
  if (problem.swiglu && (several || args.bias != nullptr)) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "SwiGLU takes no {}", several ? "more_pairs" : "bias");
  }
  if (!problem.swiglu && args.up != nullptr) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "up is given, but the activation is not SwiGLU");
  }
  if (problem.swiglu) widen_by(problem.n, Dimension(problem.n));
  if (several) problem.pairs = {problem.n};
  for (int i = 0; i < args.more_pair_count; ++i) {
    constexpr std::array<const char*, kMaxPairs - 1> kNames{"more_pairs[0].n", "more_pairs[1].n",
                                                            "more_pairs[2].n"};
    const ferry_gemm_pair& pair = args.more_pairs[i];
    problem.pairs.push_back(
        read_dimension(problem, pair.n, pair.n_counts, FERRY_DIMENSION_N, kNames.at(i)));
    widen_by(problem.n, problem.pairs.back());
  }
}

}  // namespace ferry
