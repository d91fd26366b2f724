// Many producers on one small kernel queue. This program is built with ThreadSanitizer.
#include "tests/engines/host/kernel_queue_rig.hpp"

namespace ferry::test {
namespace {

constexpr int kProducers = 64;

// Posts batches of puts from and to buffers of its own, and checks each batch once it has landed.
class Producer {
 public:
  static constexpr int kBatch = 16;

  Producer(const Watch& watch, int index) : watch_(watch), random_(index) {}

  bool run_batch(int puts) {
    const std::vector<uint8_t> fresh = random_bytes(source_.size(), random_());
    std::ranges::copy(fresh, source_.begin());
    std::ranges::fill(target_, kUntouched);
    expected_ = target_;
    Transfer last{};
    for (int slot = 0; slot < puts; ++slot) {
      last = choose(slot);
      if (!post(watch_, KernelQueueRig::kPeer, last)) return false;
    }
    const bool landed = last.signal != nullptr
                            ? await(watch_, {&signal_, last.value, FaultKind::kSignalTimeout})
                            : quiet(watch_, KernelQueueRig::kPeer);
    return landed && target_ == expected_;
  }

  uint64_t bytes = 0;
  uint32_t signals = 0;

 private:
  static constexpr size_t kSlotBytes = 256;
  static constexpr uint8_t kUntouched = 0xEE;

  uint64_t below(uint64_t bound) { return random_() % bound; }

  Transfer choose(int slot) {
    const size_t to = slot * kSlotBytes + below(8), from = slot * kSlotBytes + below(8);
    Transfer put{&target_[to], &source_[from], 1 + below(240), 1};
    const auto rows = [&](uint64_t width, uint64_t height, uint64_t pitch) {
      put = {put.to, put.from, width, height, pitch, pitch};
    };
    const uint64_t kind = below(64);
    if (kind < 8) put.width = 0;
    if (kind >= 8 && kind < 24) rows(1 + below(20), 2 + below(8), 24);   // one sub-window packet
    if (kind >= 24 && kind < 32) rows(1 + below(10), 2 + below(3), 11);  // a packet a row
    if (kind == 32) rows(2, 33 + below(40), 3);                          // several pieces
    if (put.width == 0 || below(2) == 0) {
      put.signal = &signal_;
      put.value = ++signals;
    }
    for (uint64_t y = 0; y < put.height; ++y) {
      std::copy_n(&source_[from + y * put.from_pitch], put.width,
                  &expected_[to + y * put.to_pitch]);
    }
    bytes += put.width * put.height;
    return put;
  }

  Watch watch_;
  std::mt19937_64 random_;
  std::array<uint8_t, kBatch * kSlotBytes> source_{}, target_{}, expected_{};
  uint32_t signal_ = 0;
};

// A lost put shows in its target, and a repeated one in what the engine counts.
void check_exactly_once(KernelQueueRig& rig, int puts) {
  rig.set_timeout_ms(240'000);  // one producer may be passed over until the others have finished
  std::atomic<uint64_t> bytes = 0, signals = 0;
  run_threads(kProducers, [&](int index) {
    Producer producer(rig.watch, index);
    const int share = (puts + index) / kProducers;
    for (int done = 0; done < share; done += Producer::kBatch) {
      ASSERT_TRUE(producer.run_batch(lesser(share - done, Producer::kBatch)))
          << "producer " << index << ", from put " << done;
    }
    bytes += producer.bytes;
    signals += producer.signals;
  });
  ASSERT_TRUE(quiet(rig.watch, KernelQueueRig::kPeer));
  EXPECT_EQ(rig.bytes_copied, bytes);
  EXPECT_EQ(rig.signals_raised, signals);
}

struct PlainEngine : KernelQueueRig {
  PlainEngine() : KernelQueueRig(std::nullopt) {}
};
using HostileEngine = KernelQueueRig;

TEST_P(PlainEngine, EveryPutLandsExactlyOnce) {
  check_exactly_once(*this, GetParam() == KernelQueueKind::kRing ? 100'000 : 10'000);
}

// Its pauses set the pace, so it gets fewer.
TEST_P(HostileEngine, EveryPutLandsExactlyOnce) { check_exactly_once(*this, 3000); }

INSTANTIATE_TEST_SUITE_P(Kinds, PlainEngine, both_kinds(), kind_name);
INSTANTIATE_TEST_SUITE_P(Kinds, HostileEngine, both_kinds(), kind_name);

}  // namespace
}  // namespace ferry::test
