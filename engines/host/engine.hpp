// A thread that stands in for one SDMA queue: it executes real packets from a real ring.
//
// Producers write the ring, `wptr` and the doorbell (see sdma/ring.hpp). The thread reads
// no further than the doorbell, and alone writes `rptr`, which passes a packet before the packet
// takes effect. The store of a fence or an atomic publishes every earlier copy. After a fault the
// thread executes nothing more. Every method may be called from any thread but the engine's own.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "engines/host/decode.hpp"
#include "engines/host/transfers.hpp"
#include "ferry/detail/sdma/ring.hpp"

namespace ferry::host {

inline constexpr uint64_t kDefaultRingBytes = 64 << 10;

struct EngineOptions {
  uint64_t ring_bytes = kDefaultRingBytes;  // a power of two, at least 256
  uint64_t first_position = 0;              // where the ring's counters start; a multiple of 4
  std::optional<uint64_t> hostile_seed;
  // All optional, and called on the engine's thread.
  std::function<void(const std::string&)> on_fault;  // at most once
  std::function<void()> on_start;
  std::function<void()> on_idle;                  // before each sleep; it may submit
  std::function<void(const Decoded&)> on_packet;  // before it takes effect
  uint32_t* words = nullptr;                      // the ring's memory, if not the engine's own
};

class Engine {
 public:
  explicit Engine(EngineOptions options = {});
  ~Engine() { stop(); }

  const sdma::Ring& ring() const { return ring_; }

  // After `packets` more, not counting NOPs, the engine starts none until it is resumed.
  void stall(uint64_t packets = 0) { set_limit(stall_at_, packets); }
  void resume() { set_limit(stall_at_, kNever); }
  // After `packets` more, the engine faults in place of the next.
  void inject_fault(uint64_t packets = 0) { set_limit(fail_at_, packets); }

  // Drops what has not been executed, even in a poll. On return the engine touches no memory.
  void stop();

 private:
  static constexpr uint64_t kNever = UINT64_MAX;

  void set_limit(std::atomic<uint64_t>& limit, uint64_t packets);
  void wake();
  void run();
  bool await_packet();
  Decoded fetch();

  void execute(const packet::Nop&) {}
  void execute(const packet::Copy& copy) { transfers_.start(copy); }
  void execute(const packet::Fence& fence);
  void execute(const packet::Add& add);
  void execute(const packet::Poll& poll);
  static void execute(const packet::Timestamp& timestamp);

  EngineOptions options_;
  std::vector<uint32_t> words_;
  uint64_t rptr_, wptr_, doorbell_, reserved_, committed_, rptr_seen_;
  sdma::Ring ring_;
  Transfers transfers_;

  uint32_t wakeups_ = 0;  // the futex on which an idle engine sleeps
  std::atomic<uint64_t> started_ = 0, stall_at_ = kNever, fail_at_ = kNever;  // packets
  std::atomic<bool> stopping_ = false;
  std::once_flag stopped_;
  std::thread thread_;
};

}  // namespace ferry::host
