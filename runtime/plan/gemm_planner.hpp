// The planner of the fused GEMMs. It is pure.
#pragma once

#include "runtime/plan/plan.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

// Refuses what no hardware could run, as plan_gemm() does.
void require_sense(const GemmProblem& problem);

// Refuses what does not work in a world that spans nodes, as plan_gemm() does.
void require_across_nodes(const GemmProblem& problem);

// Every rank's part. All that ranks must agree on depends only on the dimensions, the tuning, the
// rates and, where peers reach the caller's matrix, `in_heap`.
Plan plan_gemm(const GemmProblem& problem, Hardware hardware);

// At least Plan::workspace_bytes() of this problem, and of any smaller one with the even split.
int64_t gemm_workspace(const GemmProblem& problem);

}  // namespace ferry
