// A vendor's library takes FP8 operands only at some sizes and addresses, which a rank's peers do
// not know of. So the plan stands, and Ferry's own kernel does a call that the library objects to.
#pragma once

#include <optional>

#include "runtime/world/world.hpp"

namespace ferry {

// The launch that reads and writes what the call would, or nothing if the library takes the call.
// Refuses, by name, one that neither can do.
std::optional<GemmArgs> fallback_for_vendor(World& world, const Multiplication& call);

}  // namespace ferry
