// The checker's rules for what crosses between nodes.
#pragma once

#include "runtime/plan/plan.hpp"

namespace ferry {

// Throws a Flaw unless every network copy joins like areas of the staging on two nodes, is sent
// once by the one rank and received once by the other, and brings its node nothing that another
// network copy does.
void require_sound_network_copies(const Plan& plan);

}  // namespace ferry
