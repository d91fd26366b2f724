// A queue with an SDMA ring of its own, into which Ferry writes the packets.
#pragma once

#include <memory>

#include "engines/rocm/queue.hpp"

namespace ferry::rocm {

// Throws if there is no such queue to be had, or if it does not answer both the host and a kernel.
std::unique_ptr<EngineQueue> create_sdma_queue(Context& context, int peer, int engine,
                                               size_t ring_bytes);

}  // namespace ferry::rocm
