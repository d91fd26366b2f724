// Signals that a rank sends itself, and the time in which its peers must answer a fault.
#pragma once

#include <csignal>

#include "tests/conformance/harness/world.hpp"

namespace ferry::conformance {

using Clock = std::chrono::steady_clock;

inline std::chrono::milliseconds grace() { return scaled(1s, 60s); }

inline void expect_in_time(Clock::time_point start, std::chrono::milliseconds allowed,
                           Line at = here()) {
  const auto taken = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - start);
  if (taken > allowed) ADD_FAILURE_AT(at.file, at.number) << "it took " << taken.count() << " ms";
}

// The system sends the signal, whatever the process is doing by then.
inline void strike_self(int signal, Clock::duration delay) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = signal;
  const int64_t nanoseconds = 1 + std::chrono::nanoseconds(delay).count();
  const itimerspec once{{}, {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000}};
  timer_t timer{};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
      timer_settime(timer, 0, &once, nullptr) != 0) {
    give_up("cannot set a timer");
  }
}

}  // namespace ferry::conformance
