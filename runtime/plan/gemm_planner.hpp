// The planner of the fused GEMMs. It is pure.
#pragma once

#include "runtime/plan/plan.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

// Every rank's part, or a refusal. All that ranks must agree on depends only on the dimensions, the
// tuning, the rates and, where peers reach the caller's matrix, `in_heap`.
Plan plan_gemm(const GemmProblem& problem, Hardware hardware);

// At least Plan::workspace_bytes() of this problem, and of any smaller one with the even split.
int64_t gemm_workspace(const GemmProblem& problem);

}  // namespace ferry
