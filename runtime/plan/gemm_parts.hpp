// What the two planners of the fused GEMMs share. Each gets a plan whose mover, issuer, direction,
// route, form and mover_units are chosen, and fills in the rest.
#pragma once

#include <functional>

#include "runtime/plan/problem.hpp"
#include "runtime/plan/builders/queue_builder.hpp"

namespace ferry {

// Both AG-GEMMs: A arrives.
void plan_ag_gemm(const GemmProblem& problem, const Hardware& hardware, Plan& plan);
// GEMM-AG, GEMM-RS and GEMM-AR: C departs.
void plan_gemm_send(const GemmProblem& problem, const Hardware& hardware, Plan& plan);

// Sets the plan's kernel and workers to those for which cost(kernel, workers) is least.
void choose_kernel(const GemmProblem& problem, const Hardware& hardware, Plan& plan,
                   const std::function<double(const GemmKernel&, int)>& cost);

// The parts of `whole` before and after `own`, which spans either all its rows or all its columns.
inline std::array<Rect, 2> around(const Rect& whole, const Rect& own) {
  if (own.columns == whole.columns) {
    return {Rect{0, own.row, 0, whole.columns},
            {own.row_end(), whole.rows - own.row_end(), 0, whole.columns}};
  }
  return {Rect{0, whole.rows, 0, own.column},
          {0, whole.rows, own.column_end(), whole.columns - own.column_end()}};
}

}  // namespace ferry
