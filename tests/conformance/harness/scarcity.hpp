// Makes one of Ferry's own allocations fail, on any back end. Every step of creating a world or
// enqueueing a call allocates, so this makes each of them throw in turn.
#pragma once

#include <functional>

namespace ferry::conformance {

// Runs `work`, in which Ferry's allocation on this thread after the first `granted` throws
// std::bad_alloc. Returns whether it came to that.
bool run_short_of_memory(int granted, const std::function<void()>& work);

}  // namespace ferry::conformance
