// What the planner is asked.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <numeric>
#include <vector>

#include "kernels/common/gemm.hpp"

namespace ferry {

// Speeds that steer the cut into chunks. Every rank of a world uses the same ones.
struct Rates {
  int queues = 1;
  double link_bytes_per_second = 0;  // of each queue
  double chunk_seconds = 0;          // the fixed cost of a copy with its signal
  double gemm_flops = 0;             // of one rank
  double tile_seconds_per_k = 0;     // how long one tile takes, for each element of K
  bool row_by_row = false;           // a 2D copy costs `chunk_seconds` for each row
};

// Links differ from machine to machine, so plans are made to suit these multiples of the time that
// the rates promise.
inline constexpr std::array kLinkSlowness{0.9, 1.3};

// For a rank that has `units` compute units and these kernels.
Rates make_rates(int queues, double link_bytes_per_second, double chunk_seconds,
                 const std::vector<GemmKernel>& kernels, int units);

struct Hardware {
  Rates rates;
  bool prefer_ring = false;  // equal on every rank too
  // These two shape only the rank's own tiles, and may differ between ranks.
  std::vector<GemmKernel> kernels;
  int units = 1;
};

// Zero leaves a choice to the planner.
struct Tuning {
  ferry_direction direction = FERRY_DIRECTION_AUTO;
  ferry_route route = FERRY_ROUTE_AUTO;
  int64_t chunk_bytes = 0;
  int k_slices = 0;
  int tile_m = 0, tile_n = 0;
  int group_m = 0;

  auto operator<=>(const Tuning&) const = default;
};

// Refuses values out of range, by name.
Tuning read_tuning(const ferry_tuning& tuning);

// Whether the GEMM reads the rank's own rows where the caller has them.
enum class InPlace { kAlways, kIfNoMoreTiles, kNever };

// AG-GEMM with A sharded by rows, as `rank` sees it.
struct AgGemmProblem {
  std::vector<int32_t> m_counts, n_counts;
  int32_t k = 0;
  Tuning tuning;
  int rank = 0;
  bool passive_peers = false;
  bool input_in_heap = false;
  InPlace in_place = InPlace::kIfNoMoreTiles;
  ferry_layout b_layout = FERRY_LAYOUT_NK;

  auto operator<=>(const AgGemmProblem&) const = default;
  int ranks() const { return static_cast<int>(m_counts.size()); }
  int32_t first_row(int owner) const {
    return std::reduce(m_counts.begin(), m_counts.begin() + owner);
  }
};

// Refuses a negative dimension, or one past the limit.
int32_t checked_dimension(int64_t value, const char* name);

// Each rank's part of a dimension: the caller's counts, once checked, or else the even split.
std::vector<int32_t> split_counts(int64_t total, int ranks, const int64_t* given, const char* name);
int64_t even_share(int64_t total, int ranks, int rank);

// The leading dimension of the gathered buffer. Rows start on cache lines unless that would more
// than double them.
int64_t gathered_pitch(int64_t k);

}  // namespace ferry
