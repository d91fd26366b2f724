// Chooses how a fused GEMM is done: whose kernel multiplies, what moves the bytes, and which way.
#pragma once

#include <functional>

#include "runtime/plan/plan.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

// Sets the plan's gemm, form, mover, issuer, direction, route and mover_units, from what every rank
// agrees on. It leaves `hardware.rates` as those choices make them.
void choose_method(const GemmProblem& problem, Hardware& hardware, Plan& plan);

// Sets the plan's kernel and workers to those for which cost(kernel, workers) is least.
void choose_kernel(const GemmProblem& problem, const Hardware& hardware, Plan& plan,
                   const std::function<double(const GemmKernel&, int)>& cost);

}  // namespace ferry
