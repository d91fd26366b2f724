// Plans a GEMM whose products are the terms of a sum: each rank sends its peers their parts, and
// sums its own piece by piece, as the terms arrive and its own tiles finish.
#pragma once

#include "runtime/plan/builders/norm_areas.hpp"
#include "runtime/plan/builders/send_c.hpp"
#include "runtime/plan/cut/sum_pieces.hpp"

namespace ferry {

// For SumCut: as many as the signals allow. Those of the ranks' own numbers are left to a second
// stage.
int most_sum_pieces(const GemmProblem& problem);

struct PendingSums : Pending {
  std::vector<Sum> sums;  // in order; together they fill the rank's part
};

// Writes every stream up to its sums into outputs[rank], which the caller appends.
std::vector<PendingSums> multiply_for_sums(const GemmProblem& problem, const Hardware& hardware,
                                           Plan& plan, const SumCut& cut,
                                           const std::vector<Place>& outputs);

// Writes whole streams, for sums that stay where they are made. With a norm, they go to its
// outputs.
void multiply_and_sum(const GemmProblem& problem, const Hardware& hardware, Plan& plan,
                      ferry_dimension split, const std::vector<Place>& outputs,
                      const NormAreas* norm = nullptr);

// The workspace that either takes.
int64_t workspace_to_sum(const GemmProblem& problem, ferry_dimension split);

}  // namespace ferry
