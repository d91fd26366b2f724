// The checks of a plan that need no knowledge of the order of its steps.
#pragma once

#include "runtime/plan/plan.hpp"

namespace ferry {

// Throws a Flaw unless numbers are in range, areas apart, steps where their issuers can run them,
// tiles a partition of C, network copies sound, and each signal raised once and awaited by its
// rank's stream.
void require_well_formed(const Plan& plan);

}  // namespace ferry
