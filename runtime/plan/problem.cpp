#include "runtime/plan/problem.hpp"

#include <algorithm>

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

bool GemmProblem::has_thin_b() const {
  for (int each = 0; each < ranks; ++each) {
    if (const Rect b = b_of(each); b.rows <= 1 || b.columns <= 1) return true;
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
  const auto read = [&](int64_t size, const int64_t* counts, ferry_dimension dimension,
                        const char* name) {
    const bool split = problem.op().splits(dimension);
    if (!split && counts != nullptr) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "{0}_counts is given, but {1} does not split {0}", name,
           problem.op().name);
    }
    return Dimension{in_range<int32_t>(size, 0, FERRY_MAX_DIMENSION, name),
                     split ? split_counts(size, ranks, counts, name) : std::vector<int32_t>()};
  };
  problem.m = read(args.m, args.m_counts, FERRY_DIMENSION_M, "m");
  problem.n = read(args.n, args.n_counts, FERRY_DIMENSION_N, "n");
  problem.k = read(args.k, args.k_counts, FERRY_DIMENSION_K, "k");
  return problem;
}

}  // namespace ferry
