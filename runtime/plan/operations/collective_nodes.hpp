// The planner of the all-gather and the all-reduce in a world that spans nodes.
#pragma once

#include "runtime/plan/collective_problem.hpp"
#include "runtime/plan/plan.hpp"

namespace ferry {

// As plan_collective(), which calls it. Refuses the other operations by name.
Plan plan_across_nodes(const CollectiveProblem& problem, const Hardware& hardware);

}  // namespace ferry
