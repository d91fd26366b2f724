// What users' compiled kernels rely on. A change here needs a new FERRY_HANDLE_LAYOUT, and the
// library must then go on serving the old one.
#include <gtest/gtest.h>

#include <ferry/device.hpp>
#include <memory>

namespace ferry {
namespace {

using Numbers = std::vector<size_t>;

template <typename... Values>
Numbers numbers(Values... values) {
  return {static_cast<size_t>(values)...};
}

#define AT(member) offsetof(T, member)

TEST(FrozenLayout, Handle) {
  using T = ferry_handle;
  EXPECT_EQ(FERRY_HANDLE_LAYOUT, 1);
  EXPECT_EQ(
      numbers(AT(layout), AT(rank), AT(ranks), AT(signal_count), AT(block_bytes), AT(block_offset),
              AT(signal_offset), AT(control), AT(board), AT(check_ticks), AT(memory), sizeof(T)),
      (Numbers{0, 4, 8, 12, 16, 24, 32, 40, 48, 56, 60, 64}));
}

TEST(FrozenLayout, Control) {
  using T = Control;
  EXPECT_EQ(numbers(AT(signals), AT(round), AT(busy), AT(failed), AT(spoiled), AT(looked),
                    AT(call.operation), AT(senders), AT(landings.count), AT(landings.chunks[1].end),
                    AT(kernel_queues), AT(regions[0]), AT(regions[1])),
            (Numbers{0, 1280, 1284, 1288, 1292, 1296, 1304, 1328, 1648, 1680, 3704, 4216, 4728}));
  EXPECT_EQ(numbers(done_signal(0), gate_signal(0), kRoundSignals, kRaised, kFailing, kFailed,
                    Operation::kTriggered, Operation::kAllGather),
            (Numbers{128, 192, 320, 1, 1, 2, 2, 8}));
}

TEST(FrozenLayout, FaultPage) {
  using T = FaultPage;
  EXPECT_EQ(
      numbers(AT(poison), AT(ranks[0].timeout_ticks), AT(ranks[0].fault), AT(ranks[0].overdue),
              AT(ranks[0].running_ticks), AT(ranks[0].gone), AT(ranks[1])),
      (Numbers{0, 8, 16, 120, 416, 424, 432}));
  EXPECT_EQ(WaitTarget::of(FaultKind::kSignalTimeout, 63, 0x1234).word, 0x12343F03U);
}

TEST(FrozenLayout, Fault) {
  using T = Fault;
  EXPECT_EQ(numbers(AT(kind), AT(peer), AT(index), AT(round), AT(expected), AT(seen), AT(mine),
                    AT(theirs), AT(refusal.function), AT(refusal.cause), AT(refusal.value),
                    AT(refusal.extent), AT(refusal.limit), sizeof(T)),
            (Numbers{0, 4, 8, 12, 16, 20, 24, 48, 72, 76, 80, 88, 96, 104}));
  EXPECT_EQ(numbers(FaultKind::kRoundTimeout, FaultKind::kSignalTimeout, FaultKind::kQueueTimeout,
                    FaultKind::kRefusal, Refusal::Function::kWaitRows, Refusal::Cause::kRow),
            (Numbers{2, 3, 4, 7, 13, 14}));
}

TEST(FrozenLayout, KernelQueue) {
  using T = KernelQueue;
  EXPECT_EQ(numbers(AT(requests), AT(finished), AT(tickets), AT(ring.words), AT(ring.bytes),
                    AT(ring.rptr), AT(ring.wptr), AT(ring.doorbell), AT(ring.reserved),
                    AT(ring.committed), AT(ring.rptr_seen), AT(ring.wake), AT(ring.engine)),
            (Numbers{0, 8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96}));
  EXPECT_EQ(numbers(sizeof(Request), Request::kSlots), (Numbers{64, 256}));
}

// This program links nothing of Ferry's.
TEST(FrozenLayout, AnotherLayoutIsRefused) {
  const auto control = std::make_unique<Control>();
  const auto fault_page = std::make_unique<FaultPage>();
  device::Handle handle{};
  handle.layout = FERRY_HANDLE_LAYOUT + 1;
  handle.control = control.get();
  handle.board = fault_page.get();
  EXPECT_FALSE(device::put(handle, 0, 0, &handle, 1, {0, 1}));
  EXPECT_TRUE(device::failed(handle));
  EXPECT_EQ(fault_page->ranks[0].fault.refusal.cause, Refusal::Cause::kLayout);
}

}  // namespace
}  // namespace ferry
