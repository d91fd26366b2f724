// A thread that tells a rank's waits what no kernel can see: for how long the process has really
// run, and which ranks of the node have gone. It alone writes those two words of the rank's entry
// on the fault page, and it holds the rank's liveness. It decides nothing: a rank that has finished
// its work may go, and only a wait knows whether it is still needed.
//
// A healthy kernel never reads the fault page, as that takes microseconds. So when this rank's host
// poisons it, the thread also sounds the alarm, once, which takes the fault to the devices.
// `mutex_` guards the alarm, and the store to `silent_` says that it is over.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <latch>
#include <mutex>
#include <span>
#include <thread>

#include "ferry/detail/control.hpp"
#include "runtime/world/faults/liveness.hpp"

namespace ferry {

class Monitor {
 public:
  // The rank is present on return.
  Monitor(FaultPage& fault_page, std::span<Liveness> ranks, int rank, uint64_t ticks_per_second);

  // The old one is not running on return. It must not throw.
  void set_alarm(std::function<void()> alarm);
  // Waits, for a second at most, until an alarm that is due has sounded. A signal handler may.
  void await_alarm() const noexcept;

 private:
  void run(const std::stop_token& stop);
  bool is_alarm_due() const noexcept;

  FaultPage& fault_page_;
  std::span<Liveness> ranks_;
  int rank_;
  uint64_t ticks_per_second_;
  std::latch entered_{1};
  std::mutex mutex_;
  std::function<void()> alarm_;
  std::atomic<bool> silent_ = true;
  std::condition_variable_any stopped_;
  std::jthread thread_;
};

}  // namespace ferry
