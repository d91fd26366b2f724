// The planner of AG-GEMM with A sharded by rows.
#pragma once

#include "runtime/plan/plan.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

// Pure. Every rank gets the same chunks, queues and signals. The kernel is the one that suits
// problem.rank, and the other ranks are taken to hold their input as it does.
Plan plan_ag_gemm(const AgGemmProblem& problem, const Hardware& hardware);

}  // namespace ferry
