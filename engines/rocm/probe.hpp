// Finds out what carries a queue's copies: ROCr turns some into kernels, and does not say so.
#pragma once

#include <span>

#include "engines/rocm/queue.hpp"

namespace ferry::rocm {

// Only an engine can finish the copies while another kernel fills every compute unit. The GPU must
// be current, and the queue idle.
ferry_carrier probe_carrier(Context& context, EngineQueue& queue, std::span<const Copy> copies);

}  // namespace ferry::rocm
