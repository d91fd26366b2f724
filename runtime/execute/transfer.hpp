// Checks a caller's description of a put or a get.
#pragma once

#include <optional>

#include "runtime/world/world.hpp"

namespace ferry {

// False if the two sides are the same bytes. Refuses any other overlap, which no engine defines.
bool is_needed(const Copy& copy);

// `given` has the pointers and the defaults of ferry_transfer. The result has the device's
// addresses, and is empty if there is nothing to copy.
std::optional<Copy> resolve_copy(const World& world, const Copy& given, int peer, bool put);

}  // namespace ferry
