#include "runtime/world/monitor.hpp"

#include <csignal>

#include "engines/deadline.hpp"

namespace ferry {
namespace {

constexpr auto kPeriod = RunningClock::kLongestStep / 3;

}  // namespace

Monitor::Monitor(Board::Entry& entry, std::span<Presence> ranks, int rank,
                 uint64_t ticks_per_second)
    : entry_(entry),
      ranks_(ranks),
      rank_(rank),
      ticks_per_second_(ticks_per_second),
      thread_([this](const std::stop_token& stop) { run(stop); }) {
  entered_.wait();
}

void Monitor::run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "ferry-monitor");
  sigset_t signals;  // the program may mean them for a thread of its own
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  ranks_[rank_].enter();
  store_relaxed<uint64_t>(&entry_.running_ticks, 1);
  entered_.count_down();

  RunningClock clock;
  std::unique_lock lock(mutex_);
  while (!stopped_.wait_for(lock, stop, kPeriod, [&] { return stop.stop_requested(); })) {
    const auto ran = std::chrono::duration_cast<std::chrono::milliseconds>(clock.elapsed());
    store_relaxed<uint64_t>(&entry_.running_ticks, 1 + ticks_per_second_ / 1000 * ran.count());
    uint64_t gone = 0;
    for (int peer = 0; peer < std::ssize(ranks_); ++peer) {
      if (peer != rank_ && ranks_[peer].is_gone()) gone |= uint64_t{1} << peer;
    }
    store_relaxed(&entry_.gone, gone);
  }
  ranks_[rank_].exit();
}

}  // namespace ferry
