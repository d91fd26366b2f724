// Enqueues one rank's part of any plan.
#pragma once

#include <memory>
#include <vector>

#include "runtime/execute/kernel_args.hpp"

namespace ferry {

// What one call adds to its plan.
struct Bindings {
  Call call;  // its digest covers all that ranks must agree on beyond their buffers' places
  std::vector<TensorBuffers> buffers;  // by tensor
  Outputs results{};                   // all that the call writes for its caller
  Parameters parameters;
  ferry_phases phases = FERRY_PHASES_OVERLAPPED;
  bool traced = false;
  const Landings* landings = nullptr;  // to post in Control
  Queue* own_queue = nullptr;          // of a lone rank, whose world has none
};

// `plan` has this rank's part alone, as in the plan cache. Each function refuses a call that the
// world lacks something for.
void execute(World& world, const Plan& plan, const Bindings& bindings, Stream stream);

// Up to the plan's PauseStep; ferry_finish() enqueues the rest.
void execute_open(World& world, std::shared_ptr<const Plan> plan, Bindings bindings, Stream stream);

ferry_plan_info explain(const World& world, const Plan& plan, const Bindings& bindings);

}  // namespace ferry
