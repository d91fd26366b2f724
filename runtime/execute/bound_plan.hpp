// A caller's arguments, checked and planned: a plan, and what one call adds to it.
#pragma once

#include <ferry/collective.h>

#include <memory>
#include <vector>

#include "runtime/execute/kernel_args.hpp"
#include "runtime/execute/norm_call.hpp"

namespace ferry {

struct BoundPlan {
  std::shared_ptr<const CachedPlan> plan;  // with this rank's part alone
  Call call{};  // its digest covers all that ranks must agree on beyond their buffers' places
  std::vector<TensorBuffers> buffers;  // by tensor
  Outputs results{};                   // all that the call writes for its caller
  Parameters parameters;
  NormParameters norm;
  ferry_phases phases = FERRY_PHASES_OVERLAPPED;
  bool traced = false;
  bool posts_landings = false;       // the plan's open_chunks, for the caller's kernels
  std::unique_ptr<Queue> own_queue;  // of a lone rank, whose world has none
};

// Both refuse bad arguments by name. `open`: the call lasts until ferry_finish().
BoundPlan bind_gemm(World& world, const ferry_gemm_args& args, const ferry_tuning& tuning);
BoundPlan bind_collective(World& world, const ferry_collective_args& args,
                          const ferry_tuning& tuning, bool open);

}  // namespace ferry
