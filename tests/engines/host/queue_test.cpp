#include "engines/host/queue.hpp"

#include <gtest/gtest.h>

#include "tests/engines/host/lone_rank.hpp"
#include "tests/engines/sdma/support.hpp"

namespace ferry::host {
namespace {

using Commands = std::vector<Command>;

struct QueueTest : testing::Test, test::LoneRank {
  Wait gate() { return {round_signal(watch, 0, 1)}; }

  std::string reported;
  Membership membership{.watch = watch,
                        .report_fault = [this](ferry_status, const std::string& message) {
                          reported = message;
                          store_relaxed(&fault_page.poison, kPoisonedByHost);
                        }};
  uint32_t signal = 0;
};

TEST_F(QueueTest, WaitsAndStampsAreFencedFromEarlierCopies) {
  alignas(32) uint64_t ticks = 0;
  const Copy copy{&signal, &ticks, 4, 1, 4, 4};
  std::vector<uint32_t> headers;
  const auto note = [&](const auto& packet) { headers.push_back(packet.words[0]); };
  const auto emit = [&](const auto& run) { sdma::encode_all(run, note); };
  sdma::CommandEncoder encoder(0x1000);
  encoder.encode(
      Commands{gate(), copy, copy, Stamp{&ticks}, copy, Signal{&signal, 1}, gate(), copy}, emit);
  encoder.encode(Commands{gate()}, emit);
  EXPECT_EQ(headers, (test::Words{0xB0000008, 1, 1, 5, 0x20D, 1, 5, 0xB0000008, 1, 5, 0xB0000008}));
}

TEST_F(QueueTest, ManyRingsOfPacketsBehindAWaitDoNotBlockTheCaller) {
  constexpr size_t kRows = 20'000;  // a packet each
  const auto source = test::random_bytes(kRows * 7, 1);
  std::vector<uint8_t> target(kRows * 5);
  EngineQueue queue(membership, 1, {.hostile_seed = 1});
  queue.submit(Commands{gate(), Copy{target.data(), source.data(), 5, kRows, 5, 7}});
  queue.submit(Commands{Signal{&signal, 1}});
  EXPECT_FALSE(test::reaches(signal, 1, test::Deadline(0.01)));
  store_relaxed(&control.signals[0], kRaised);
  ASSERT_TRUE(test::reaches(signal, 1));  // with no further call to the queue
  for (size_t i = 0; i < target.size(); ++i) ASSERT_EQ(target[i], source[i / 5 * 7 + i % 5]);
}

TEST_F(QueueTest, FinishAndDestructionWaitForUnsignalledCopies) {
  const auto source = test::random_bytes(1 << 20, 2);
  std::vector<uint8_t> first(source.size());
  std::vector<uint8_t> second(source.size());
  {
    EngineQueue queue(membership, 1, {.hostile_seed = 2});
    queue.submit(Commands{Copy{first.data(), source.data(), source.size(), 1}});
    queue.finish();
    EXPECT_TRUE(first == source);
    queue.submit(Commands{Copy{second.data(), source.data(), source.size(), 1}});
  }
  EXPECT_TRUE(second == source);
}

TEST_F(QueueTest, AStalledQueueTimesOutAndNamesItsPeer) {
  EngineQueue queue(membership, 3, {.stall_after = 1});
  queue.submit(Commands{Signal{&signal, 1}});
  queue.finish();
  set_timeout_ms(20);
  queue.submit(Commands{Signal{&signal, 2}});
  queue.finish();
  EXPECT_EQ(signal, 1U);
  EXPECT_EQ(fault().kind, FaultKind::kQueueTimeout);
  EXPECT_EQ(fault().peer, 3);
}

TEST_F(QueueTest, AFailedEngineIsReported) {
  EngineQueue queue(membership, 3, {.fail_after = 0});
  queue.submit(Commands{Signal{&signal, 1}});
  queue.finish();
  EXPECT_EQ(signal, 0U);
  EXPECT_NE(reported.find("serves rank 3"), std::string::npos) << reported;
}

TEST_F(QueueTest, NothingRunsOnceFinishHasMetAFault) {
  EngineQueue queue(membership, 1, {});
  queue.submit(Commands{gate(), Signal{&signal, 1}});
  store_relaxed(&fault_page.poison, kPoisonedByHost);
  queue.finish();
  store_relaxed(&control.signals[0], kRaised);
  EXPECT_FALSE(test::reaches(signal, 1, test::Deadline(0.02)));
}

}  // namespace
}  // namespace ferry::host
