// What the planner is asked.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "kernels/common/matrix_view.hpp"
#include "kernels/common/scales.hpp"
#include "kernels/common/schedule.hpp"
#include "runtime/plan/cost/hardware.hpp"
#include "runtime/plan/operations.hpp"
#include "runtime/plan/rect.hpp"

namespace ferry {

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

// The tensors of a fused GEMM's plan.
inline constexpr int kA = 0, kC = 1;

inline constexpr int64_t kLargestWorkspace = int64_t{1} << 44;

// One dimension of a GEMM, and each rank's part of it if the operation splits it.
struct Dimension {
  int32_t size = 0;
  std::vector<int32_t> counts;

  auto operator<=>(const Dimension&) const = default;
  int32_t count(int rank) const { return counts.empty() ? size : counts[rank]; }
  int32_t largest() const { return counts.empty() ? size : std::ranges::max(counts); }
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
  bool hands_over_a = false;    // the caller asks for the gathered A
  bool gathered_suits = false;  // it can stand in for the workspace, and it and A are aligned
  bool ld_differs = false;  // as the ranks' blocks of what moves are dense, and of different widths
  ferry_dtype a_dtype = FERRY_BF16, c_dtype = FERRY_BF16;
  // A plan depends on these only if A is FP8.
  ferry_dtype b_dtype = FERRY_BF16;
  ferry_scaling a_scaling = FERRY_SCALING_TENSOR, b_scaling = FERRY_SCALING_TENSOR;
  bool fast_accumulation = false;
  bool scales_suit = false;  // the caller's, of A, lie as a plan has them (scale_layout.hpp)
  // The n of each pair of a B and a C, if there are several. A plan has them side by side, as one B
  // and one C, so `n` is their sum.
  std::vector<Dimension> pairs;
  bool swiglu = false;                // `n` then counts the columns of both the gate and up
  std::optional<ferry_dtype> normed;  // the type of the output, if there is a norm and any of C

  auto operator<=>(const GemmProblem&) const = default;
  const GemmOperation& op() const { return gemm_operations()[operation]; }
  bool moves_a() const { return op().moves_a(); }
  bool gathers_a() const { return op().gathers_a(); }
  bool sums() const { return op().sums(); }
  int64_t a_bytes() const { return element_bytes(a_dtype); }  // of one element
  int64_t c_bytes() const { return element_bytes(c_dtype); }

  bool is_scaled() const { return is_fp8(a_dtype); }
  bool moves_scales() const { return is_scaled() && moves_a() && ranks > 1; }
  // As the rank's GEMM has them.
  ScaleSpan a_span() const;
  ScaleSpan b_span() const;
  Fp8Loop fp8_loop() const { return fp8_loop_for(a_span(), b_span(), fast_accumulation); }

  // A rank's blocks of A [m, k], B [n, k] and C [m, n].
  Rect a_of(int who) const;
  Rect b_of(int who) const;
  Rect c_of(int who) const;
  // What its own GEMM computes of C, and the part of A that this takes.
  Rect product_of(int who) const;
  Rect factor_of(int who) const;
  // The columns of that product which each pair has; none, if there is no such pair.
  std::array<int32_t, kMaxPairs> widths_of(int who) const;
  // The most rows and columns that any rank's product has.
  int32_t tallest_product() const {
    return (moves_a() ? op().c : op().a) == FERRY_DIMENSION_M ? m.largest() : m.size;
  }
  int32_t widest_product() const { return op().b == FERRY_DIMENSION_N ? n.largest() : n.size; }

  // Whether each B of some rank has at most one row or column. It is then in both layouts at once,
  // so `b_layout` may differ between ranks, and must decide nothing that they share.
  bool has_thin_b() const;
};

// Reads the operation, the dimensions and the counts, and refuses bad ones by name.
GemmProblem read_shape(const ferry_gemm_args& args, int ranks);

// Adds the further pairs and the activation to such a shape, likewise.
void read_products(const ferry_gemm_args& args, GemmProblem& problem);

// Adds the types of FP8 operands and the scaling of the first two, if it has any, likewise.
void read_fp8(const ferry_gemm_args& args, GemmProblem& problem);

// The bytes that all of C takes in the workspace.
int64_t workspace_for_c(const GemmProblem& problem);

// A rank's part of the even split, and where that starts.
int64_t even_share(int64_t total, int ranks, int rank);
int64_t even_first(int64_t total, int ranks, int rank);

}  // namespace ferry
