#include "runtime/plan/problem.hpp"

#include <algorithm>

#include "runtime/in_range.hpp"

namespace ferry {
Rates make_rates(int queues, double link_bytes_per_second, double chunk_seconds,
                 const std::vector<GemmKernel>& kernels, int units) {
  const GemmKernel& best = *std::ranges::max_element(
      kernels, {}, [](const GemmKernel& kernel) { return kernel.flops / kernel.units; });
  return {queues, link_bytes_per_second, chunk_seconds, best.flops / best.units * units,
          2.0 * best.tile_m * best.tile_n / best.flops};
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
          in_range<int>(tuning.group_m, 0, INT32_MAX, "group_m")};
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

int64_t gathered_pitch(int64_t k) {
  for (const int64_t alignment : {64, 8}) {
    if (round_up(k, alignment) <= 2 * k) return round_up(k, alignment);
  }
  return k;
}

}  // namespace ferry
