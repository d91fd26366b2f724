// Runs one rank's part of a plan with slices, as one kernel.
#pragma once

#include "runtime/execute/bound_plan.hpp"

namespace ferry {

void launch_slices(World& world, const BoundPlan& bound, const Addresses& addresses,
                   const Call& call, Stream stream);

}  // namespace ferry
