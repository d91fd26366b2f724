// The host's side of the fault page (ferry/detail/control.hpp). Any thread may use it, and none
// waits for a device or for another rank.
//
// A host thread that reports a fault claims `reported_`, fills this rank's status and message, and
// publishes them by its store to the fault page's poison. The first reader words the fault for the
// rest.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <string_view>

#include "ferry/detail/wait.hpp"
#include "runtime/world/faults/monitor.hpp"
#include "runtime/world/log.hpp"
#include "runtime/world/sharing.hpp"

namespace ferry {

class Faults {
 public:
  // What the ranks of a node share.
  struct Shared {
    FaultPage fault_page;
    Liveness ranks[kMaxRanks];
  };

  Faults(Region region, int rank, uint64_t ticks_per_second, Log log);
  ~Faults();

  Watch watch(Control* control) const;
  FaultPage* fault_page() const { return &shared().fault_page; }

  Monitor& monitor() { return monitor_; }

  void set_timeout(uint32_t milliseconds);
  std::chrono::milliseconds timeout() const;

  // These do nothing if the world already has a fault. They allocate nothing, and a signal handler
  // may call the first two.
  void report(ferry_status status, std::string_view message) noexcept;
  // As "rank N <action><detail>".
  void report_own(ferry_status status, const char* action, const char* detail = "") noexcept;
  // The fault page is poisoned on return, even if another thread came first.
  void report_own(const std::exception& error, const char* action = "failed: ") noexcept;

  // The rank will write nothing more to its peers.
  void leave() noexcept;
  bool has_left() const { return left_; }

  bool poisoned() const { return load_relaxed(&fault_page()->poison) != 0; }
  // A bit for each rank.
  uint64_t gone() const { return load_relaxed(&fault_page()->ranks[rank_].gone); }
  // Throws the world's first fault, if it has one, and logs it the first time.
  void check();

 private:
  Shared& shared() const { return *reinterpret_cast<Shared*>(region_.user); }
  Liveness& liveness() const { return shared().ranks[rank_]; }
  Error error_for(uint32_t poison) const;
  std::string trace_timeout(int rank) const;

  Region region_;
  int rank_;
  uint64_t ticks_per_second_;
  Log log_;
  std::atomic_flag reported_;
  std::atomic<bool> left_ = false;
  std::mutex wording_;
  std::optional<Error> first_;
  Monitor monitor_;
};

}  // namespace ferry
