// Time limits on the host, to which the time for which the process was suspended does not count.
#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

namespace ferry {

// Its owner reads it several times in kLongestStep, and a longer gap is taken for a suspension.
class RunningClock {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kLongestStep{150};

  Clock::duration elapsed() {
    const Clock::time_point now = Clock::now();
    return elapsed_ += std::min<Clock::duration>(now - std::exchange(read_, now), kLongestStep);
  }

 private:
  Clock::time_point read_ = Clock::now();
  Clock::duration elapsed_{};
};

class Deadline {
 public:
  explicit Deadline(std::chrono::duration<double> limit) : limit_(limit) {}
  bool has_passed() { return clock_.elapsed() > limit_; }

 private:
  std::chrono::duration<double> limit_;
  RunningClock clock_;
};

}  // namespace ferry
