#include "engines/host/queue.hpp"
#include "tests/engines/host/kernel_queue_rig.hpp"

namespace ferry::test {
namespace {

struct KernelQueues : KernelQueueRig {
  bool signal_only(uint32_t value) {
    return post(watch, kPeer, {.signal = &signal, .value = value});
  }
  void expect_queue_timeout() const {
    EXPECT_EQ(fault().kind, FaultKind::kQueueTimeout);
    EXPECT_EQ(fault().peer, kPeer);
  }

  uint32_t signal = 0;
};

TEST_P(KernelQueues, ASignalNeverPassesEarlierCopies) {
  const auto source = random_bytes(3 * sdma::kMaxLinearBytes + 5, 1);
  std::vector<uint8_t> target(source.size());
  ASSERT_TRUE(post(watch, kPeer, {target.data(), source.data(), source.size(), 1}));
  ASSERT_TRUE(signal_only(UINT32_MAX));
  ASSERT_TRUE(reaches(signal, UINT32_MAX));
  EXPECT_TRUE(target == source);
}

TEST_P(KernelQueues, ACopyMayTakeManyRingsOfPackets) {
  constexpr size_t kRows = 3200;  // a packet each, and a whole number of pieces
  const auto source = random_bytes(kRows * 7, 2);
  std::vector<uint8_t> target(kRows * 5);
  ASSERT_TRUE(post(watch, kPeer, {target.data(), source.data(), 5, kRows, 5, 7, &signal, 1}));
  ASSERT_TRUE(reaches(signal, 1));
  for (size_t i = 0; i < target.size(); ++i) ASSERT_EQ(target[i], source[i / 5 * 7 + i % 5]);
  EXPECT_EQ(signals_raised, 1U);
}

TEST_P(KernelQueues, RowsMayBeWiderThanOnePacket) {
  constexpr size_t kWidth = 2 * sdma::kMaxWindowWidth + 1, kPitch = kWidth + 3, kRows = 3;
  const auto source = random_bytes(kRows * kPitch, 3);
  std::vector<uint8_t> target(source.size());
  ASSERT_TRUE(post(watch, kPeer, {target.data(), source.data(), kWidth, kRows, kPitch, kPitch}));
  ASSERT_TRUE(quiet(watch, kPeer));
  for (size_t i = 0; i < target.size(); ++i) {
    ASSERT_EQ(target[i], i % kPitch < kWidth ? source[i] : 0) << i;
  }
}

TEST_P(KernelQueues, EmptyTransfersCopyNothing) {
  EXPECT_TRUE(post(watch, kPeer, {}));
  EXPECT_TRUE(post(watch, kPeer, {nullptr, nullptr, 8, 0, 8, 8, &signal, 1}));
  EXPECT_TRUE(post(watch, kPeer, {nullptr, nullptr, 0, 8, 16, 32, &signal, 2}));
  ASSERT_TRUE(quiet(watch, kPeer));
  EXPECT_EQ(signal, 2U);
  EXPECT_EQ(bytes_copied, 0U);
}

TEST_P(KernelQueues, QuietDoesNotEndOnAnotherCallersAnswer) {
  engine.stall(1);
  ASSERT_TRUE(quiet(watch, kPeer));
  run_threads(9, [&](int index) {
    if (index == 8) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      engine.resume();
      return;
    }
    uint32_t own = 0;
    for (uint32_t round = 1; round <= 100; ++round) {
      ASSERT_TRUE(post(watch, kPeer, {&own, &round, sizeof own, 1}) && quiet(watch, kPeer));
      ASSERT_EQ(own, round);
    }
  });
}

TEST_P(KernelQueues, AFullQueueTimesOut) {
  engine.stall();
  set_timeout_ms(20);
  uint32_t posted = 0;
  while (posted < 1000 && signal_only(1)) ++posted;
  EXPECT_NEAR(posted, 256, 2);  // a fence has 16 bytes, and a FIFO 256 slots
  expect_queue_timeout();
  engine.resume();
  EXPECT_FALSE(signal_only(2));
  EXPECT_FALSE(quiet(watch, kPeer));
}

TEST_P(KernelQueues, ADeadEngineTimesOutEveryQuiet) {
  engine.stall();
  set_timeout_ms(20);
  run_threads(4, [&](int) { EXPECT_FALSE(quiet(watch, kPeer)); });
  expect_queue_timeout();
}

TEST_P(KernelQueues, ALostProducerTimesOutThoseAfterIt) {
  set_timeout_ms(20);
  sdma::Reservation lost;
  if (GetParam() == KernelQueueKind::kRing) {
    ASSERT_TRUE(sdma::try_reserve(kernel_queue.ring, 4, lost));
  } else {
    fetch_add(&kernel_queue.tickets, 1);
  }
  EXPECT_FALSE(signal_only(1) && quiet(watch, kPeer));
  expect_queue_timeout();
  EXPECT_EQ(load_relaxed(&signal), 0U);
}

TEST_P(KernelQueues, AnAbortEndsEveryWait) {
  engine.stall();
  run_threads(5, [&](int index) {
    if (index == 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      store_relaxed(&fault_page.poison, kPoisonedByHost);
    } else if (index == 1) {
      EXPECT_FALSE(quiet(watch, kPeer));
    } else {
      int posted = 0;
      while (posted < 1000 && signal_only(1)) ++posted;
      EXPECT_LT(posted, 1000);
    }
  });
  EXPECT_EQ(fault().kind, FaultKind::kNone);
}

INSTANTIATE_TEST_SUITE_P(Kinds, KernelQueues, both_kinds(), kind_name);

TEST(RequestReader, WaitsForEveryWordOfEveryLap) {
  LoneRank rank;
  RequestSlots written{}, arrived{};
  const KernelQueue kernel_queue{written.data()};
  rank.control.kernel_queues[0] = &kernel_queue;
  RequestReader reader(arrived, &kernel_queue);
  uint32_t signal = 0;
  for (uint32_t n = 0; n < 3 * Request::kSlots; ++n) {
    ASSERT_TRUE(post(rank.watch, 0, {&rank, &reader, n + 1, uint64_t{1} << 40, 5, 6, &signal, ~n}));
    const uint32_t slot = n % Request::kSlots;
    for (uint32_t i = 0; i < Request::kWords; ++i) {
      ASSERT_FALSE(reader.take()) << n;
      const uint32_t word = (n + i) % Request::kWords;
      arrived[slot].words[word] = written[slot].words[word];
    }
    const auto commands = reader.take().value_or(std::span<const Command>());
    ASSERT_GE(commands.size(), 2U);
    const Copy copy = std::get<Copy>(commands[0]);
    EXPECT_TRUE(copy.to == &rank && copy.from == &reader && copy.width == n + 1 &&
                copy.height == uint64_t{1} << 40 && copy.to_pitch == 5 && copy.from_pitch == 6);
    for (const Command& command : commands.subspan(1)) {
      *std::get<Signal>(command).word = std::get<Signal>(command).value;
    }
    EXPECT_EQ(signal, ~n);
  }
}

struct KernelQueue : testing::Test, LoneRank {
  Membership membership{.watch = watch, .report_fault = [this](ferry_status, const std::string&) {
                          store_relaxed(&fault_page.poison, kPoisonedByHost);
                        }};
};

TEST_F(KernelQueue, DestructionWaitsForWhatWasPosted) {
  const auto source = random_bytes(1 << 20, 4);
  std::vector<uint8_t> target(source.size());
  {
    host::EngineQueue queue(membership, 1, {.hostile_seed = 1}, kLeastRingBytes);
    control.kernel_queues[1] = queue.open_kernel_queue();
    ASSERT_TRUE(post(watch, 1, {target.data(), source.data(), source.size(), 1}));
  }
  EXPECT_TRUE(target == source);
}

TEST_F(KernelQueue, MischiefCountsPackets) {
  uint32_t signal = 0;
  host::EngineQueue queue(membership, 1, {.fail_after = 2});
  control.kernel_queues[1] = queue.open_kernel_queue();
  for (uint32_t value = 1; value <= 3; ++value) post(watch, 1, {.signal = &signal, .value = value});
  EXPECT_FALSE(quiet(watch, 1));
  EXPECT_EQ(load_relaxed(&signal), 2U);
  EXPECT_EQ(load_relaxed(&fault_page.poison), kPoisonedByHost);
}

}  // namespace
}  // namespace ferry::test
