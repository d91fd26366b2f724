// Keeping threads and memory near a GPU of the live machine. Both calls are best effort: they stay
// within what the caller is already allowed, and return false where they changed nothing.
#pragma once

#include <cstddef>

#include "runtime/topology/model.hpp"

namespace ferry {

// Binds the calling thread.
bool bind_thread_near(const Gpu& gpu);

// Call before the range is first touched. Pages come from elsewhere once the near node is full.
bool bind_memory_near(const Gpu& gpu, void* address, size_t bytes);

// The same for a device as its driver names it.
bool bind_thread_near(const DeviceAddress& device);
bool bind_memory_near(const DeviceAddress& device, void* address, size_t bytes);

}  // namespace ferry
