// What the planner is asked.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "kernels/common/gemm.hpp"
#include "runtime/nodes.hpp"
#include "runtime/plan/operations.hpp"
#include "runtime/plan/rect.hpp"

namespace ferry {

// Speeds that steer the cut into chunks. Every rank of a world uses the same ones.
struct Rates {
  int queues = 1;
  double link_bytes_per_second = 0;  // of each queue
  double chunk_seconds = 0;          // the fixed cost of a copy with its signal
  double gemm_flops = 0;             // of one rank
  double tile_seconds_per_k = 0;     // how long one tile takes, for each element of K
  int units = 1;                     // that `gemm_flops` come from
  bool row_by_row = false;           // a 2D copy costs `chunk_seconds` for each row
  // Up to this many bytes for each peer, compute units have finished before an engine would.
  int64_t small_bytes = 0;
};

// Links differ from machine to machine, so plans are made to suit these multiples of the time that
// the rates promise.
inline constexpr std::array kLinkSlowness{0.9, 1.3};

// Rates::small_bytes on a GPU: what its link carries in the fixed time of two chunks.
inline int64_t small_bytes_on_gpu(const Rates& rates) {
  return static_cast<int64_t>(2 * rates.chunk_seconds * rates.link_bytes_per_second);
}

// For a rank that has `units` compute units and these kernels.
Rates make_rates(int queues, double link_bytes_per_second, double chunk_seconds,
                 const std::vector<GemmKernel>& kernels, int units);

// The GEMMs that every rank has.
struct GemmChoice {
  bool has_kernels = true;       // Ferry's own
  std::string no_vendor;         // why the vendor's cannot be used; empty if it can
  bool vendor_competes = false;  // it runs at its full speed

  bool has_vendor() const { return no_vendor.empty(); }
};

struct Hardware {
  Rates rates;
  bool prefer_ring = false;  // equal on every rank too
  // These two shape only the rank's own tiles, and may differ between ranks.
  std::vector<GemmKernel> kernels;
  int units = 1;
  Nodes nodes;          // equal on every rank
  GemmChoice gemms;     // likewise
  int most_queues = 0;  // likewise; if there are more than rates.queues, for a tuning to ask for
};

// Zero leaves a choice to the planner.
struct Tuning {
  ferry_direction direction = FERRY_DIRECTION_AUTO;
  ferry_route route = FERRY_ROUTE_AUTO;
  int64_t chunk_bytes = 0;
  int k_slices = 0;
  int tile_m = 0, tile_n = 0;
  int group_m = 0;
  ferry_mover mover = FERRY_MOVER_AUTO;
  ferry_issuer issuer = FERRY_ISSUER_AUTO;
  ferry_form form = FERRY_FORM_AUTO;
  int mover_units = 0;
  ferry_phases phases = FERRY_PHASES_OVERLAPPED;
  ferry_multiplier gemm = FERRY_MULTIPLIER_AUTO;
  int queues = 0;

  auto operator<=>(const Tuning&) const = default;
};

// Refuses values out of range, by name.
Tuning read_tuning(const ferry_tuning& tuning);

// Whether the GEMM reads the rank's own rows where the caller has them.
enum class InPlace { kAlways, kIfNoMoreTiles, kNever };

inline constexpr int64_t kElementBytes = 2;  // of a GEMM's matrices
inline constexpr int64_t kLargestWorkspace = int64_t{1} << 44;

// One dimension of a GEMM, and each rank's part of it if the operation splits it.
struct Dimension {
  int32_t size = 0;
  std::vector<int32_t> counts;

  auto operator<=>(const Dimension&) const = default;
  int32_t count(int rank) const { return counts.empty() ? size : counts[rank]; }
  int32_t first(int rank) const {
    return counts.empty() ? 0 : std::reduce(counts.begin(), counts.begin() + rank);
  }
};

// A fused GEMM, as `rank` sees it.
struct GemmProblem {
  ferry_gemm_operation operation = FERRY_AG_GEMM;
  int ranks = 1;
  Dimension m, n, k;
  Tuning tuning;
  int rank = 0;
  bool passive_peers = false;
  bool in_heap = false;  // the caller's part of the matrix that moves: A, or else C
  InPlace in_place = InPlace::kIfNoMoreTiles;
  ferry_layout b_layout = FERRY_LAYOUT_NK;
  bool hands_over_a = false;  // the caller asks for the gathered A
  bool lda_differs = false;   // as the ranks' shards of A are dense, and of different widths

  auto operator<=>(const GemmProblem&) const = default;
  const GemmOperation& op() const { return gemm_operations()[operation]; }
  bool gathers_a() const { return op().gathers_a(); }
  bool sums() const { return op().sums(); }

  // A rank's blocks of A [m, k], B [n, k] and C [m, n].
  Rect a_of(int who) const;
  Rect b_of(int who) const;
  Rect c_of(int who) const;
  // What its own GEMM computes of C, and the part of A that this takes.
  Rect product_of(int who) const;
  Rect factor_of(int who) const;

  // Whether some rank's B has at most one row or column. It is then in both layouts at once, so
  // `b_layout` may differ between ranks, and must decide nothing that they share.
  bool has_thin_b() const;
};

// Reads the operation, the dimensions and the counts, and refuses bad ones by name.
GemmProblem read_shape(const ferry_gemm_args& args, int ranks);

// Refuses a negative dimension, or one past the limit.
int32_t checked_dimension(int64_t value, const char* name);

// Each rank's part of a dimension: the caller's counts, once checked, or else the even split.
std::vector<int32_t> split_counts(int64_t total, int ranks, const int64_t* given, const char* name);
int64_t even_share(int64_t total, int ranks, int rank);

// The leading dimension of a matrix in the workspace. Rows start on cache lines unless that would
// more than double them.
int64_t workspace_pitch(int64_t columns);

}  // namespace ferry
