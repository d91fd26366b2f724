// Enqueues one rank's part of any plan.
#pragma once

#include "runtime/execute/bound_plan.hpp"

namespace ferry {

// Each function refuses a call that the world lacks something for.
void execute(World& world, const BoundPlan& bound, Stream stream);

// Up to the plan's PauseStep; ferry_finish() enqueues the rest.
void execute_open(World& world, const std::shared_ptr<const BoundPlan>& bound, Stream stream);

ferry_plan_info explain(const World& world, const BoundPlan& bound);

}  // namespace ferry
