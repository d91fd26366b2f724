// Refuses, by name, a fused GEMM that no hardware could run.
#pragma once

#include "runtime/plan/problem.hpp"

namespace ferry {

void require_sense(const GemmProblem& problem);

// In a world that spans nodes.
void require_across_nodes(const GemmProblem& problem);

// Keeps the sizes of all ranks' terms within 64 bits.
void require_summable(const GemmProblem& problem);

// Fails with "<operation> cannot have <what>: <reason>".
void refuse_if(bool senseless, const GemmProblem& problem, const char* what, const char* reason);

// Names a part of the tuning that the vendor's GEMM cannot follow, or is null.
const char* for_own_kernels(const Tuning& tuning);

}  // namespace ferry
