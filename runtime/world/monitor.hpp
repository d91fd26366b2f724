// A thread that tells a rank's waits what no kernel can see: for how long the process has really
// run, and which ranks of the node have gone. It alone writes those two words of the rank's entry
// on the board, and it holds the rank's presence. It decides nothing: a rank that has finished its
// work may go, and only a wait knows whether it is still needed.
#pragma once

#include <condition_variable>
#include <latch>
#include <mutex>
#include <span>
#include <thread>

#include "ferry/detail/control.hpp"
#include "runtime/world/presence.hpp"

namespace ferry {

class Monitor {
 public:
  // The rank is present on return.
  Monitor(Board::Entry& entry, std::span<Presence> ranks, int rank, uint64_t ticks_per_second);

 private:
  void run(const std::stop_token& stop);

  Board::Entry& entry_;
  std::span<Presence> ranks_;
  int rank_;
  uint64_t ticks_per_second_;
  std::latch entered_{1};
  std::mutex mutex_;
  std::condition_variable_any stopped_;
  std::jthread thread_;
};

}  // namespace ferry
