// Tells the log what a world chose.
#pragma once

#include "runtime/world/world.hpp"

namespace ferry {

// The back end, the device, the queues and every fallback.
void log_creation(const World& world);

void log_new_plan(const World& world, const Call& call, const Plan& plan,
                  const Choice& choice = {});

}  // namespace ferry
