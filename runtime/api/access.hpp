// How a C entry point gets at a caller's world.
#pragma once

#include <mutex>

#include "runtime/api/guard.hpp"
#include "runtime/world/world.hpp"

namespace ferry {

// A forked child shares the fault page and the heap, but has no threads and no GPU context.
inline bool is_inherited(const World& world) { return world.forks != forks_so_far(); }

// For what any thread may do at any time.
template <typename AnyWorld>
AnyWorld& usable(AnyWorld* world) {
  if (is_inherited(required(world, "world"))) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "the world belongs to the process that forked this one");
  }
  return *world;
}

inline std::unique_lock<std::mutex> lock_world(World* world) {
  return std::unique_lock(usable(world).mutex);
}

// For a collective call. Threads that race could take the mutex in another order on another rank,
// and the call that got it first may already be paired wrongly: so the whole world fails.
class CollectiveLock {
 public:
  explicit CollectiveLock(World* world) : world_(usable(world)) {
    if (world_.callers++ != 0) {
      world_.faults.report_own(FERRY_ERROR_INVALID_ARGUMENT,
                               "made collective calls from two threads at once; have the threads "
                               "take turns in the same order on every rank, or give each a world");
    }
    world_.mutex.lock();
  }
  CollectiveLock(const CollectiveLock&) = delete;
  ~CollectiveLock() {
    --world_.callers;
    world_.mutex.unlock();
  }

 private:
  World& world_;
};

}  // namespace ferry
