#include "runtime/plan/problem.hpp"

#include <algorithm>

#include "base/in_range.hpp"

namespace ferry {
Rates make_rates(int queues, double link_bytes_per_second, double chunk_seconds,
                 const std::vector<GemmKernel>& kernels, int units) {
  const GemmKernel& best = *std::ranges::max_element(
      kernels, {}, [](const GemmKernel& kernel) { return kernel.flops / kernel.units; });
  return {queues,
          link_bytes_per_second,
          chunk_seconds,
          best.flops / best.units * units,
          2.0 * best.tile_m * best.tile_n / best.flops,
          units};
}

bool GemmProblem::has_thin_b() const {
  for (int each = 0; each < ranks; ++each) {
    if (n.count(each) <= 1 || (sums() ? k.count(each) : k.size) <= 1) return true;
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

int32_t checked_dimension(int64_t value, const char* name) {
  return in_range<int32_t>(value, 0, FERRY_MAX_DIMENSION, name);
}

int64_t even_share(int64_t total, int ranks, int rank) {
  return total / ranks + (rank < total % ranks ? 1 : 0);
}

std::vector<int32_t> split_counts(int64_t total, int ranks, const int64_t* given,
                                  const char* name) {
  checked_dimension(total, name);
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

const char* name_of(ferry_gemm_operation operation) {
  constexpr std::array kNames{"ag-gemm", "ag-gemm sharded along k", "gemm-ag", "gemm-rs",
                              "gemm-ar"};
  return kNames[operation];
}

ferry_gemm_operation read_operation(const ferry_gemm_args& args) {
  return in_range<ferry_gemm_operation>(args.operation, 0, FERRY_GEMM_AR, "operation");
}

GemmProblem read_shape(const ferry_gemm_args& args, int ranks) {
  GemmProblem problem{read_operation(args), in_range<int>(ranks, 1, kMaxRanks, "ranks")};
  const ferry_gemm_operation operation = problem.operation;
  const auto read = [&](int64_t size, const int64_t* counts, bool split, const char* name) {
    if (split)
      return Dimension{checked_dimension(size, name), split_counts(size, ranks, counts, name)};
    if (counts != nullptr) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "{0}_counts is given, but {1} does not split {0}", name,
           name_of(operation));
    }
    return Dimension{checked_dimension(size, name)};
  };
  problem.m =
      read(args.m, args.m_counts, operation != FERRY_AG_GEMM_K && operation != FERRY_GEMM_AR, "m");
  problem.n = read(args.n, args.n_counts, operation == FERRY_AG_GEMM, "n");
  problem.k = read(args.k, args.k_counts, operation == FERRY_AG_GEMM_K || problem.sums(), "k");
  return problem;
}

int64_t workspace_pitch(int64_t columns) {
  for (const int64_t alignment : {64, 8}) {
    if (round_up(columns, alignment) <= 2 * columns) return round_up(columns, alignment);
  }
  return columns;
}

}  // namespace ferry
