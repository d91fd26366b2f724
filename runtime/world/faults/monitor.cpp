#include "runtime/world/faults/monitor.hpp"

#include <csignal>

#include "base/deadline.hpp"

namespace ferry {
namespace {

constexpr auto kPeriod = RunningClock::kLongestStep / 3;

}  // namespace

Monitor::Monitor(FaultPage& fault_page, std::span<Liveness> ranks, int rank,
                 uint64_t ticks_per_second)
    : fault_page_(fault_page),
      ranks_(ranks),
      rank_(rank),
      ticks_per_second_(ticks_per_second),
      thread_([this](const std::stop_token& stop) { run(stop); }) {
  entered_.wait();
}

void Monitor::set_alarm(std::function<void()> alarm) {
  const std::lock_guard lock(mutex_);
  alarm_ = std::move(alarm);
  silent_ = !alarm_;
}

bool Monitor::is_alarm_due() const noexcept {
  return !silent_ && load_relaxed(&fault_page_.poison) == kPoisonedByHost + rank_;
}

void Monitor::await_alarm() const noexcept {
  for (int naps = 0; naps < 1000 && is_alarm_due(); ++naps) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void Monitor::run(const std::stop_token& stop) {
  FaultPage::Entry& entry = fault_page_.ranks[rank_];
  pthread_setname_np(pthread_self(), "ferry-monitor");
  sigset_t signals;  // the program may mean them for a thread of its own
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  ranks_[rank_].enter();
  store_relaxed<uint64_t>(&entry.running_ticks, 1);
  entered_.count_down();

  RunningClock clock;
  std::unique_lock lock(mutex_);
  while (!stopped_.wait_for(lock, stop, kPeriod, [&] { return stop.stop_requested(); })) {
    const auto ran = std::chrono::duration_cast<std::chrono::milliseconds>(clock.elapsed());
    store_relaxed<uint64_t>(&entry.running_ticks, 1 + ticks_per_second_ / 1000 * ran.count());
    uint64_t gone = 0;
    for (int peer = 0; peer < std::ssize(ranks_); ++peer) {
      if (peer != rank_ && ranks_[peer].is_gone()) gone |= uint64_t{1} << peer;
    }
    store_relaxed(&entry.gone, gone);
    if (!is_alarm_due()) continue;
    alarm_();
    silent_ = true;
  }
  ranks_[rank_].exit();
}

}  // namespace ferry
