// What a world remembers of the graph captures that its calls were part of.
#pragma once

#include <atomic>
#include <map>
#include <utility>

#include "engines/backend.hpp"
#include "kernels/common/round.hpp"

namespace ferry {

class Captures {
 public:
  // Where graphs may overtake each other, a call's mark counts the equal ones captured so far.
  void begin_call(CaptureId capture, const Call& call, bool orders_graphs) {
    current_ = {};
    if (capture == 0) return;
    current_.heeds_board = std::exchange(latest_, capture) != capture;
    if (!orders_graphs) current_.mark = ++equal_calls_[call.digest];
  }
  const Captured& current() const { return current_; }

  // Any thread may call this one.
  uint32_t number_wait() { return ++waits_; }

 private:
  Captured current_{};
  CaptureId latest_ = 0;
  std::map<uint32_t, uint32_t> equal_calls_;
  std::atomic<uint32_t> waits_ = 0;
};

}  // namespace ferry
