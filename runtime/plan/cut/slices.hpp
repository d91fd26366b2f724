// Cuts a collective that runs in one kernel into the slices of its workgroups.
#pragma once

#include "runtime/plan/choose/collective_method.hpp"

namespace ferry {

// Of the longest rectangle that the method moves.
int64_t longest_bytes(const CollectiveProblem& problem, const Method& method);

// As large as the method's space allows, for a plan with `slots` staging areas on each rank, and
// with `barriers` between the steps of a slice. There are none if not even the smallest fit.
// With a norm, they may be for fewer workgroups than the method has.
std::optional<Slices> cut_slices(const CollectiveProblem& problem, const Method& method, int slots,
                                 int barriers);

}  // namespace ferry
