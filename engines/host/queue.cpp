#include "engines/host/queue.hpp"

namespace ferry::host {

EngineQueue::EngineQueue(const Membership& membership, int peer, const FaultInjection& injection,
                         uint64_t ring_bytes)
    : watch_(membership.watch),
      report_fault_(membership.report_fault),
      peer_(peer),
      injection_(injection),
      backlog_(sdma::address_of(&scratch_)),
      engine_({.ring_bytes = ring_bytes,
               .hostile_seed = injection.hostile_seed,
               .on_fault =
                   [this, peer](const std::string& fault) {
                     report_fault_(
                         FERRY_ERROR_SYSTEM,
                         fmt::format("the engine of rank {} that serves rank {} halted: {}",
                                     watch_.rank, peer, fault));
                   },
               .on_start = membership.bind_thread,
               .on_idle =
                   [this] {
                     const std::lock_guard lock(mutex_);
                     backlog_.feed(engine_.ring());
                   }}) {}

std::string EngineQueue::description() const {
  return injection_.hostile_seed ? "SDMA packets on a hostile host thread"
                                 : "SDMA packets on a host thread";
}

const KernelQueue* EngineQueue::open_kernel_queue() {
  if (injection_.stall_after) engine_.stall(*injection_.stall_after);
  if (injection_.fail_after) engine_.inject_fault(*injection_.fail_after);
  return &kernel_queue_.emplace(KernelQueue{.ring = engine_.ring()});
}

void EngineQueue::submit(std::span<const Command> commands) {
  if (commands.empty() || has_failed(watch_)) return;
  if (injection_.stall_after == submissions_) engine_.stall();
  if (injection_.fail_after == submissions_) engine_.inject_fault();
  ++submissions_;
  idle_ = ticketed_ = false;

  const std::lock_guard lock(mutex_);
  append(commands);
  // A ticket now spares finish() a round trip, but after a copy it would keep the next from
  // overlapping it.
  if (!backlog_.ends_in_copy()) append_ticket();
  backlog_.feed(engine_.ring());
}

void EngineQueue::finish() noexcept {
  if (kernel_queue_) {
    const bool drained = load_relaxed(kernel_queue_->ring.reserved) == drained_;
    if (!drained && !quiet(watch_, peer_)) engine_.stop();
    drained_ = load_relaxed(kernel_queue_->ring.reserved);
    return;
  }
  if (std::exchange(idle_, true)) return;
  try {
    if (!ticketed_) {
      const std::lock_guard lock(mutex_);
      append_ticket();
      backlog_.feed(engine_.ring());
    }
    if (await(watch_, {&finished_, ticket_, FaultKind::kQueueTimeout, peer_, 0})) return;
  } catch (const std::exception& error) {
    report_fault_(FERRY_ERROR_SYSTEM, error.what());
  }
  engine_.stop();
}

void EngineQueue::append(std::span<const Command> commands) {
  if (!injection_.lose_after) return backlog_.append(commands);
  for (const Command& command : commands) {
    if (std::holds_alternative<Signal>(command) && signals_++ == *injection_.lose_after) continue;
    backlog_.append({&command, 1});
  }
}

void EngineQueue::append_ticket() {
  const Command ticket = Signal{&finished_, ++ticket_};
  backlog_.append({&ticket, 1});
  ticketed_ = true;
}

}  // namespace ferry::host
