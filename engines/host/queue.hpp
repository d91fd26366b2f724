// A queue of the host back end: commands become packets, which an engine thread executes.
//
// The rank's thread appends to the backlog and moves what fits into the ring; the engine moves the
// rest whenever it runs dry. A mutex covers both, so submitting never waits for the engine.
// The engine reports progress by a fence that stores the latest ticket to `finished_`.
// Once it has a kernel queue, kernels alone feed the ring.
#pragma once

#include <mutex>
#include <optional>

#include "engines/backend.hpp"
#include "engines/host/engine.hpp"
#include "engines/sdma/commands.hpp"
#include "ferry/detail/kernel_queue.hpp"

namespace ferry::host {

// Misbehaviour on request, for tests.
struct FaultInjection {
  std::optional<uint64_t> hostile_seed;
  std::optional<uint64_t> stall_after;  // this many submissions, or packets from kernels
  std::optional<uint64_t> fail_after;
  std::optional<uint64_t> lose_after;  // this many signals; the next alone is dropped
};

class EngineQueue : public Queue {
 public:
  EngineQueue(const Membership& membership, int peer, const FaultInjection& injection,
              uint64_t ring_bytes = kDefaultRingBytes);
  ~EngineQueue() override { finish(); }

  int peer() const override { return peer_; }
  std::string description() const override;

  // Control::kernel_queues[peer()] must hold it while the queue lives.
  const KernelQueue* open_kernel_queue();

  void submit(std::span<const Command> commands);
  // Waits, with the deadline, for all that was submitted. After a fault it stops the engine
  // instead. Either way the engine is then done with the caller's memory.
  void finish() noexcept;
  void stop() { engine_.stop(); }

 private:
  void append(std::span<const Command> commands);
  void append_ticket();

  Watch watch_;
  std::function<void(ferry_status, const std::string&)> report_fault_;
  int peer_;
  FaultInjection injection_;
  uint64_t submissions_ = 0, signals_ = 0;
  bool idle_ = true;       // nothing was submitted since finish()
  bool ticketed_ = false;  // the latest ticket follows all that was submitted
  // They start where the round number does, so that one setting brings both to their wrap.
  uint32_t ticket_ = load_relaxed(&watch_.control->round);
  uint32_t finished_ = ticket_;
  uint32_t scratch_ = 0;
  std::optional<KernelQueue> kernel_queue_;
  uint64_t drained_ = 0;  // where the kernel queue's ring stood after finish()
  std::mutex mutex_;
  sdma::Backlog backlog_;
  Engine engine_;  // last, as its thread uses the others
};

}  // namespace ferry::host
