#include "runtime/plan/choose/gemm_refusals.hpp"

#include "base/error.hpp"
#include "runtime/plan/builders/node_transfers.hpp"
#include "runtime/plan/names.hpp"

namespace ferry {
namespace {

void refuse_senseless(const GemmProblem& problem) {
  const Tuning& tuning = problem.tuning;
  const auto refuse = [&](bool senseless, const char* what, const char* reason) {
    refuse_if(senseless, problem, what, reason);
  };
  const bool ring = tuning.route == FERRY_ROUTE_RING;
  const bool push = tuning.direction == FERRY_DIRECTION_PUSH;
  const bool pull = tuning.direction == FERRY_DIRECTION_PULL;
  const bool load = tuning.mover == FERRY_MOVER_LOAD;
  const bool cu = tuning.mover == FERRY_MOVER_CU ||
                  (tuning.mover == FERRY_MOVER_AUTO && tuning.mover_units != 0);
  refuse(tuning.issuer != FERRY_ISSUER_AUTO && (cu || load),
         cu ? "an issuer with mover cu" : "an issuer with mover load",
         "only engines are given commands");
  refuse(tuning.mover_units != 0 &&
             (tuning.mover == FERRY_MOVER_ENGINE || tuning.issuer != FERRY_ISSUER_AUTO),
         "mover_units with engines", "no workgroup copies");
  refuse(tuning.queues != 0 && tuning.issuer == FERRY_ISSUER_KERNEL, "queues with issuer kernel",
         "each peer has its kernel queue");
  refuse(tuning.form != FERRY_FORM_AUTO && problem.op().planner.fits_one_stage == nullptr, "a form",
         "it is no all-reduce");
  refuse(tuning.form == FERRY_FORM_WRITE || tuning.form == FERRY_FORM_ENGINE,
         tuning.form == FERRY_FORM_WRITE ? "form write" : "form engine",
         "choose one-stage or two-stage, and a mover");
  if (const char* other = for_own_kernels(tuning); tuning.gemm == FERRY_MULTIPLIER_VENDOR) {
    refuse(other != nullptr, other, "that is for Ferry's own kernels, and gemm is vendor");
  }
  refuse(problem.hands_over_a && !problem.gathers_a(), "gathered_a", "it gathers no A");
  if (!problem.moves_a()) {
    refuse(ring, "route ring", "each tile goes straight to the ranks that need it");
    refuse(pull, "direction pull", "only the GEMM's own rank knows when a tile is finished");
    refuse(tuning.k_slices != 0, "k_slices", "it sends C, which has no K");
    refuse(problem.passive_peers && problem.sums(), "passive peers",
           "they compute no product to sum");
    return;
  }
  refuse(ring && load, "route ring with mover load", "the GEMM reads each shard at its owner");
  refuse(ring && tuning.issuer == FERRY_ISSUER_KERNEL, "route ring with issuer kernel",
         "a kernel queue cannot wait for the chunk that it would forward");
  refuse(ring && pull, "route ring with direction pull", "a ring is pushed");
  refuse(ring && problem.passive_peers, "route ring with passive peers", "they forward nothing");
  refuse(push && problem.passive_peers, "direction push",
         "passive peers do not push; use direction pull");
  refuse(load && problem.passive_peers && problem.ld_differs,
         "mover load with passive peers and no lda",
         "the GEMM reads every shard with one leading dimension");
  refuse(push && load, "direction push with mover load", "the GEMM reads its peers");
}

// `matrix` is scaled in blocks along a dimension, of which each rank has these counts.
void require_whole_blocks(const Dimension& dimension, const char* name, const char* matrix) {
  for (int rank = 0, edge = 0; rank < std::ssize(dimension.counts); ++rank) {
    edge += dimension.counts[rank];
    if (edge % kScaleBlock == 0 || edge == dimension.size) continue;
    fail(FERRY_ERROR_INVALID_ARGUMENT,
         "the split of {0} cuts a block of {1}'s scales: rank {2}'s part ends at {3}, which is no "
         "multiple of {4}; split {0} between blocks",
         name, matrix, rank, edge, kScaleBlock);
  }
}

void require_sound_fp8(const GemmProblem& problem) {
  if ((problem.a_dtype == FERRY_E4M3FNUZ) != (problem.b_dtype == FERRY_E4M3FNUZ)) {
    fail(FERRY_ERROR_INVALID_ARGUMENT,
         "a_dtype is {} and b_dtype is {}; no GPU multiplies e4m3fnuz by another type",
         kElementNames[problem.a_dtype], kElementNames[problem.b_dtype]);
  }
  if (problem.b_layout != FERRY_LAYOUT_NK) {
    fail(FERRY_ERROR_UNSUPPORTED, "FP8 operands need B as [n, k], in FERRY_LAYOUT_NK");
  }
  if (problem.moves_a() && problem.tuning.mover == FERRY_MOVER_LOAD) {
    fail(FERRY_ERROR_UNSUPPORTED,
         "{} cannot have mover load with FP8 operands: no kernel reads them at their owners",
         problem.op().name);
  }
  if (problem.a_scaling == FERRY_SCALING_BLOCKS) require_whole_blocks(problem.k, "k", "A");
  if (problem.b_scaling != FERRY_SCALING_BLOCKS) return;
  if (problem.sums()) require_whole_blocks(problem.k, "k", "B");
  if (problem.op().b != FERRY_DIMENSION_N) return;
  for (Dimension n : problem.pairs.empty() ? std::vector{problem.n} : problem.pairs) {
    if (problem.swiglu) {  // it has the gate's and up's together
      n.size /= 2;
      for (int32_t& count : n.counts) count /= 2;
    }
    require_whole_blocks(n, "n", "B");
  }
}

}  // namespace

void require_sense(const GemmProblem& problem) {
  if (problem.k.size == 0) fail(FERRY_ERROR_INVALID_ARGUMENT, "k is 0; it must be at least 1");
  if (const auto refuse = problem.op().planner.refuse; refuse != nullptr) refuse(problem);
  refuse_senseless(problem);
  if (problem.is_scaled()) require_sound_fp8(problem);
  require_summable(problem);
}

void require_across_nodes(const GemmProblem& problem) {
  require_across_nodes(problem.op().name, problem.op().planner.spans_nodes, problem.tuning);
}

void require_summable(const GemmProblem& problem) {
  const int64_t bytes = workspace_for_c(problem);
  if (!problem.sums() || bytes <= kLargestWorkspace) return;
  fail(FERRY_ERROR_INVALID_ARGUMENT, "with m={} and n={}, C is larger than any workspace",
       problem.m.size, problem.n.size);
}

void refuse_if(bool senseless, const GemmProblem& problem, const char* what, const char* reason) {
  if (!senseless) return;
  fail(FERRY_ERROR_INVALID_ARGUMENT, "{} cannot have {}: {}", problem.op().name, what, reason);
}

const char* for_own_kernels(const Tuning& tuning) {
  if (tuning.mover == FERRY_MOVER_LOAD) return "mover load";
  if (tuning.tile_m != 0) return "a tile";
  if (tuning.group_m != 0) return "group_m";
  return tuning.k_slices != 0 ? "k_slices" : nullptr;
}

}  // namespace ferry
