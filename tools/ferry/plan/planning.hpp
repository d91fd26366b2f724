// Puts a shape to the planner as `ferry run` has it, with all data in the heap.
#pragma once

#include "runtime/tuning/chooser.hpp"
#include "tools/common/shape.hpp"

namespace ferry::cli {

Plan plan_for(const Shape& shape, const Hardware& hardware, int rank, bool passive_peers,
              const Chooser& chooser, Choice& choice);

// Throws the planner's refusal of a tuning that no machine could run. It needs no world.
void require_sensible(Shape shape);

}  // namespace ferry::cli
