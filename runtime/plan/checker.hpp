// Proves a plan safe before it runs.
#pragma once

#include <optional>
#include <string>

#include "runtime/plan/plan.hpp"

namespace ferry {

// The first flaw, or nothing if all of these hold:
//  - every awaited signal is raised, once, and no wait is in a cycle;
//  - every element that a rank gathers is written once, and before a tile or a copy reads it;
//  - no copy or signal touches a rank before that rank has entered the round or after it has left;
//  - every element of C belongs to one tile.
// It accepts only direct evidence of order: a signal that follows the copy on the copy's own queue.
std::optional<std::string> find_flaw(const Plan& plan);

}  // namespace ferry
