// The planner of the plain collectives. It is pure, and refuses a tuning that makes no sense by
// name.
#pragma once

#include "runtime/plan/collective_problem.hpp"
#include "runtime/plan/plan.hpp"

namespace ferry {

// Every rank's part. hardware.units is how many workgroups every rank can keep resident.
//
// The input of an all-gather in place starts where its output does. Areas are `in_heap` only if
// peers reach their buffer; unless some are, ranks need not agree on where their buffers are.
//
// A plan for FERRY_MOVER_CU has no queues, and its steps take whole areas. So it can run slice by
// slice in one kernel, with a mailbox in place of the workspace (kernels/common/exchange.hpp).
Plan plan_collective(const CollectiveProblem& problem, const Hardware& hardware);

// Whether peers reach the callers' buffers.
bool lends_buffers(const Plan& plan);

// The rows that each signal of an open all-gather with this direction covers.
Landings plan_landings(const CollectiveProblem& problem, const Rates& rates,
                       ferry_direction direction);

// Enough for this problem with any tuning and buffers, and for any smaller one with the even split.
int64_t collective_workspace(const CollectiveProblem& problem);

}  // namespace ferry
