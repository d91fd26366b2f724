// One rank's view of a world.
//
// Calls that change it, or enqueue work, hold `mutex` (runtime/api/access.hpp). `faults` is used
// without it, so that any thread can check or abort while another is blocked.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "runtime/tuning/chooser.hpp"
#include "runtime/world/backends.hpp"
#include "runtime/world/captures.hpp"
#include "runtime/world/faults/faults.hpp"
#include "runtime/world/gemms.hpp"
#include "runtime/world/kernel_queues.hpp"
#include "runtime/world/peer_queues.hpp"
#include "runtime/world/plan_cache.hpp"
#include "runtime/world/relay.hpp"
#include "runtime/world/tracer.hpp"

namespace ferry {
// It differs between a process and every child that it forks.
uint32_t forks_so_far();
}  // namespace ferry

// The C API's handles are these types themselves.

struct ferry_signals {
  ferry_world* world;
  size_t first;  // among the world's words
  int32_t count;
};

struct ferry_queue {
  ferry_world* world;
  int peer;
  std::unique_ptr<ferry::Queue> queue;
  ferry_carrier carrier;
  std::string description;
};

struct ferry_world {
  // Collective.
  static std::unique_ptr<ferry_world> create(const ferry_world_options& options);

  ferry_world(const ferry_world_options& options, ferry::Bootstrap& meeting,
              ferry::Settings settings);
  ferry_world(const ferry_world&) = delete;
  ~ferry_world();

  ferry::Watch watch() const { return faults.watch(heap.control(roster.rank)); }
  int checked_rank(int32_t rank, const char* name) const;
  int checked_local_rank(int32_t rank, const char* function) const;  // refuses a remote peer
  void set_timeout(uint32_t milliseconds);
  void require_working();  // throws the world's fault, or that the rank has left

  // The device's address for `bytes` at a caller's pointer, which `name` calls in an error.
  void* resolve(const void* pointer, size_t bytes, const char* name) const;

  // Runs what other ranks rely on. If it fails halfway they must not go on, so the world is
  // poisoned. Afterwards it throws the world's first fault.
  template <typename Body>
  void commit(Body body) {
    try {
      body();
    } catch (const std::exception& error) {
      faults.report_own(error);
    }
    faults.check();
  }

  // In the order of their construction; each may use those above it until it is destroyed.
  ferry::Log log;
  ferry::OpenedDevice opened;
  ferry::Device& device;
  uint32_t first_round;
  ferry::Roster roster;
  ferry::Faults faults;
  ferry::Heap heap;
  std::unique_ptr<ferry::Tracer> tracer;  // with the setting trace=1
  std::unique_ptr<ferry::Relay> relay;    // if the world spans nodes
  ferry::Chooser chooser;
  std::vector<int32_t> tiles;  // as ferry_world_info has them
  std::unique_ptr<ferry::Gemms> gemms;
  std::unique_ptr<ferry::PeerQueues> peer_queues;
  std::unique_ptr<ferry::KernelQueues> kernel_queues;  // with the option kernel_queues
  std::list<ferry_queue> queues;
  std::list<std::shared_ptr<struct ferry_triggered>> triggered;

  struct OpenCall {
    ferry_stream stream;
    ferry::Outputs outputs;
    std::function<void()> rest;
  };

  const uint32_t forks = ferry::forks_so_far();  // when it was created
  std::mutex mutex;
  std::atomic<int> callers = 0;       // threads within a collective call
  std::optional<OpenCall> open_call;  // until ferry_finish()
  ferry::Bootstrap bootstrap;
  ferry::PlanCache plans;
  ferry::Captures captures;
  size_t skips = 0;  // as the host counts them, for the calls that meet through the bootstrap
  ferry::Allocator signal_words{FERRY_MAX_SIGNALS, 1};
  std::list<ferry_signals> signals;
};

namespace ferry {
using World = ferry_world;
}
