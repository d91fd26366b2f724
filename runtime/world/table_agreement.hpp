// Reads a new world's tuning table.
#pragma once

#include "runtime/world/world.hpp"

namespace ferry {

// Collective; it needs the world's device and roster. Refuses a table that cannot be read, and
// ranks whose entries for this world differ.
Chooser agree_on_table(const World& world, Bootstrap& bootstrap, const char* given_path,
                       bool trials);

}  // namespace ferry
