// Enqueues one rank's part of any plan.
#pragma once

#include <memory>
#include <span>

#include "runtime/execute/addresses.hpp"

namespace ferry {

// What one call adds to its plan.
struct Bindings {
  Call call;  // its digest covers all that ranks must agree on beyond their operands' places
  Operand input, output;
  Outputs results{};           // all that the call writes for its caller
  const void* bias = nullptr;  // for a ReduceStep, as is the factor of its sum
  float factor = 1;
  // For a GemmStep. The executor fills in the schedule, and the operands that the plan has places
  // for.
  const GemmArgs* gemm = nullptr;
  ferry_phases phases = FERRY_PHASES_OVERLAPPED;
  bool traced = false;
  const Landings* landings = nullptr;  // to post in Control
};

// `plan` is from the plan cache. Each function refuses a call that the world lacks something for.
void execute(World& world, std::shared_ptr<const Plan> plan, const Bindings& bindings,
             Stream stream);

// Up to the plan's PauseStep; ferry_finish() enqueues the rest.
void execute_open(World& world, std::shared_ptr<const Plan> plan, const Bindings& bindings,
                  Stream stream);

ferry_plan_info explain(const World& world, const Plan& plan, const Bindings& bindings);

}  // namespace ferry
