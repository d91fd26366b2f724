// A kernel queue of either kind for peer 3 of a lone rank, served by an engine thread.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "engines/host/engine.hpp"
#include "engines/proxy/proxy.hpp"
#include "engines/proxy/request_reader.hpp"
#include "engines/sdma/commands.hpp"
#include "tests/engines/host/lone_rank.hpp"
#include "tests/engines/sdma/support.hpp"

namespace ferry::test {

enum class KernelQueueKind { kRing, kFifo };

inline auto both_kinds() { return testing::Values(KernelQueueKind::kRing, KernelQueueKind::kFifo); }
inline std::string kind_name(const testing::TestParamInfo<KernelQueueKind>& kind) {
  return kind.param == KernelQueueKind::kRing ? "Ring" : "Fifo";
}

// Its ring has 4 KiB between guard words. All counts start shortly before they wrap.
class KernelQueueRig : public LoneRank,
                       public testing::TestWithParam<KernelQueueKind>,
                       Proxy::Client {
 public:
  static constexpr int kPeer = 3;

  explicit KernelQueueRig(std::optional<uint64_t> hostile_seed = 1) : hostile_seed_(hostile_seed) {}

  void SetUp() override {
    kernel_queue.finished[0] = kernel_queue.tickets = kFirstTicket;
    control.kernel_queues[kPeer] = &kernel_queue;
    if (GetParam() == KernelQueueKind::kRing) {
      kernel_queue.ring = engine.ring();
      return;
    }
    for (Request& slot : slots) std::ranges::fill(slot.words, 1 - Request::parity(kFirstTicket));
    kernel_queue.requests = slots.data();
    proxy_.add(*this);
    proxy_.wake();
  }
  void TearDown() override {
    proxy_.remove(*this);
    engine.stop();
    const auto intact = [](uint32_t word) { return word == kGuard; };
    EXPECT_TRUE(std::all_of(memory_.begin(), memory_.begin() + kGuardWords, intact));
    EXPECT_TRUE(std::all_of(memory_.end() - kGuardWords, memory_.end(), intact));
  }

 private:
  static constexpr uint32_t kFirstTicket = 0U - Request::kSlots;
  static constexpr uint32_t kGuard = 0xA5A5A5A5;
  static constexpr int kGuardWords = 256;

  Proxy::Activity pump() noexcept override try {
    const auto commands = reader_.take();
    if (commands) backlog_.append(*commands);
    backlog_.feed(engine.ring());
    return commands ? Proxy::Activity::kProgress : Proxy::Activity::kWaiting;
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
    return Proxy::Activity::kIdle;
  }

  void count(const host::Decoded& packet) {
    if (const auto* copy = std::get_if<host::packet::Copy>(&packet.action)) {
      bytes_copied += copy->width * copy->height;
    } else if (const auto* fence = std::get_if<host::packet::Fence>(&packet.action)) {
      signals_raised += fence->address != sdma::address_of(kernel_queue.finished) ? 1 : 0;
    }
  }

  std::optional<uint64_t> hostile_seed_;
  Words memory_ = Words(kLeastRingBytes / sizeof(uint32_t) + 2 * size_t{kGuardWords}, kGuard);

 public:
  RequestSlots slots{};
  KernelQueue kernel_queue{};
  std::atomic<uint64_t> bytes_copied = 0, signals_raised = 0;  // by the engine
  host::Engine engine{{.ring_bytes = kLeastRingBytes,
                       .first_position = (uint64_t{1} << 32) - 1000,
                       .hostile_seed = hostile_seed_,
                       .on_fault = [](const std::string& fault) { ADD_FAILURE() << fault; },
                       .on_packet = [this](const host::Decoded& packet) { count(packet); },
                       .words = memory_.data() + kGuardWords}};

 private:
  RequestReader reader_{slots, &kernel_queue, kFirstTicket};
  sdma::Backlog backlog_{0};
  Proxy proxy_{nullptr, std::chrono::milliseconds(0)};
};

// Runs body(index) on `count` threads at once.
template <typename Body>
void run_threads(int count, Body body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
}

}  // namespace ferry::test
