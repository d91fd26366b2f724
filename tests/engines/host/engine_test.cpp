#include "engines/host/engine.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <set>

#include "tests/engines/sdma/support.hpp"

namespace ferry::host {
namespace {

using sdma::address_of;
using sdma::Outcome;
using test::Deadline;
using test::reaches;

template <uint32_t... N>
void send(const Engine& engine, const sdma::Packet<N>&... packets) {
  const auto write = [&](sdma::Writer& writer) { (writer(packets), ...); };
  ASSERT_EQ(sdma::submit(engine.ring(), (N + ...), write, Deadline()), Outcome::kDone);
}

// Runs a split, or just drains the queue, and waits for it.
void complete(const Engine& engine, const sdma::CopySplit& split = sdma::CopySplit(sdma::Copy{})) {
  uint32_t done = 0;
  ASSERT_EQ(sdma::submit(engine.ring(), split, sdma::fence(address_of(&done), 1), Deadline()),
            Outcome::kDone);
  ASSERT_TRUE(reaches(done, 1));
}

struct EngineTest : testing::TestWithParam<bool> {
  Engine engine{{.hostile_seed = GetParam() ? std::optional<uint64_t>(7) : std::nullopt,
                 .on_fault = [](const std::string& fault) { ADD_FAILURE() << fault; }}};
};
INSTANTIATE_TEST_SUITE_P(, EngineTest, testing::Bool(),
                         [](const auto& mode) { return mode.param ? "hostile" : "plain"; });

TEST_P(EngineTest, CopiesAnyRectangleAndNothingElse) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): failures repeat
  const auto source = test::random_bytes(2048, 3);
  for (int i = 0; i < 1000; ++i) {
    const size_t unit = 1 << random() % 5;
    const size_t width = random() % 6 * unit;
    const size_t height = random() % 9;
    const size_t dst_pitch = width + random() % 5 * unit;
    const size_t src_pitch = random() % 10 * unit;
    const size_t to = random() % 8;
    const size_t from = random() % 8;
    std::vector<uint8_t> target(source.size());
    auto expected = target;
    for (size_t y = 0; y < height; ++y) {
      std::copy_n(&source[from + y * src_pitch], width, &expected[to + y * dst_pitch]);
    }
    complete(engine, sdma::CopySplit({address_of(&target[to]), address_of(&source[from]), width,
                                      height, dst_pitch, src_pitch}));
    ASSERT_TRUE(target == expected) << i;
  }
}

TEST_P(EngineTest, SkipsAddsAndStamps) {
  uint64_t wide = 0xFFFFFFFF;
  alignas(32) uint64_t time = 0;
  const uint64_t before = now_ticks();
  send(engine, sdma::nop(4), sdma::fence(0, 0), sdma::atomic_add64(address_of(&wide), 2),
       sdma::timestamp(address_of(&time)));
  complete(engine);
  EXPECT_EQ(wide, 0x100000001U);
  EXPECT_GE(time, before);
  EXPECT_LE(time, now_ticks());
}

TEST_P(EngineTest, APollHoldsTheQueueUntilItsGateOpens) {
  uint32_t gate = 0xF02;
  uint32_t stage = 0;
  send(engine, sdma::poll(address_of(&gate), 0xF02), sdma::fence(address_of(&stage), 1),
       sdma::poll(address_of(&gate), 2), sdma::fence(address_of(&stage), 2));
  ASSERT_TRUE(reaches(stage, 1));
  EXPECT_FALSE(reaches(stage, 2, Deadline(0.02)));
  store_relaxed(&gate, 2U);
  EXPECT_TRUE(reaches(stage, 2));
}

TEST_P(EngineTest, StopsWhileHeldInAPoll) {
  uint32_t gate = 0;
  uint32_t after = 0;
  send(engine, sdma::poll(address_of(&gate), 1), sdma::fence(address_of(&after), 1));
  ASSERT_TRUE(reaches(*engine.ring().rptr, 24));
  engine.stop();
  EXPECT_EQ(after, 0U);
}

TEST_P(EngineTest, StallsUntilResumed) {
  uint32_t done = 0;
  engine.stall();
  send(engine, sdma::fence(address_of(&done), 1));
  EXPECT_FALSE(reaches(done, 1, Deadline(0.02)));
  engine.resume();
  EXPECT_TRUE(reaches(done, 1));
}

TEST_P(EngineTest, ASignalWithNoPayloadDoesNotOvertakeEarlierCopies) {
  const auto source = test::random_bytes(64 << 20, 4);
  std::vector<uint8_t> target(source.size());
  uint64_t signal = 0;
  sdma::encode_all(
      sdma::CopySplit({address_of(target.data()), address_of(source.data()), source.size()}),
      [&](const auto& packet) { send(engine, packet); });
  send(engine, sdma::atomic_add64(address_of(&signal), 1));
  ASSERT_TRUE(reaches(signal, 1));
  EXPECT_EQ(target.back(), source.back());
  EXPECT_TRUE(target == source);
}

TEST(Engine, AGigabyteAndOneByteArriveBeforeTheirOneSignal) {
  constexpr size_t kBytes = (1 << 30) + 1;
  constexpr size_t kBlock = 3 << 20;  // out of step with the packets
  // The source is one block mapped over and over, so only the target costs memory.
  const auto block = test::random_bytes(kBlock, 5);
  const int file = memfd_create("ferry-test", 0);
  ASSERT_EQ(write(file, block.data(), kBlock), ssize_t{kBlock});
  const size_t span = round_up(kBytes, kBlock);
  void* area = mmap(nullptr, 2 * span, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(area, MAP_FAILED);
  auto* source = static_cast<uint8_t*>(area);
  uint8_t* target = source + span;
  madvise(target, span, MADV_HUGEPAGE);
  for (size_t at = 0; at < span; at += kBlock) {
    ASSERT_NE(mmap(source + at, kBlock, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0), MAP_FAILED);
  }
  close(file);

  uint64_t signal = 0;
  Engine engine({.ring_bytes = 4096, .hostile_seed = 5});
  ASSERT_EQ(
      sdma::submit(engine.ring(), sdma::CopySplit({address_of(target), address_of(source), kBytes}),
                   sdma::atomic_add64(address_of(&signal), 1), Deadline(240)),
      Outcome::kDone);
  ASSERT_TRUE(reaches(signal, 1, Deadline(240)));
  EXPECT_EQ(target[kBytes - 1], source[kBytes - 1]);
  EXPECT_EQ(target[kBytes], 0);
  for (size_t at = 0; at < kBytes; at += kBlock) {
    ASSERT_EQ(std::memcmp(target + at, block.data(), std::min(kBlock, kBytes - at)), 0) << at;
  }
  complete(engine);
  EXPECT_EQ(signal, 1U);
  munmap(area, 2 * span);
}

// Two copies to one place, with no fence between them, show the order in which bytes landed.
// They go in one submission, as an engine that runs dry lands all that it holds.
std::vector<uint8_t> race_two_copies(std::optional<uint64_t> seed) {
  const std::vector<uint8_t> first(64, 1);
  const std::vector<uint8_t> second(64, 2);
  std::vector<uint8_t> target(64);
  uint32_t done = 0;
  const Engine engine({.hostile_seed = seed});
  send(engine, sdma::linear_copy(address_of(target.data()), address_of(first.data()), 64),
       sdma::linear_copy(address_of(target.data()), address_of(second.data()), 64),
       sdma::fence(address_of(&done), 1));
  EXPECT_TRUE(reaches(done, 1));
  return target;
}

TEST(Engine, HostileCopiesOverlapInAnOrderThatTheSeedFixes) {
  EXPECT_EQ(race_two_copies(std::nullopt), std::vector<uint8_t>(64, 2));
  std::set<std::string> outcomes;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const auto target = race_two_copies(seed);
    EXPECT_EQ(target, race_two_copies(seed));
    outcomes.emplace(target.begin(), target.end());
  }
  EXPECT_GT(outcomes.size(), 10U);
}

struct FaultTest : testing::Test {
  void expect_fault(const std::string& reason) {
    auto message = fault.get_future();
    ASSERT_EQ(message.wait_for(std::chrono::seconds(60)), std::future_status::ready);
    const std::string text = message.get();
    EXPECT_NE(text.find(reason), std::string::npos) << text;
    engine.stop();
    EXPECT_EQ(after, 0U);
  }

  uint32_t after = 0;
  std::promise<std::string> fault;
  Engine engine{{.ring_bytes = 256,
                 .first_position = 248,
                 .on_fault = [this](const std::string& text) { fault.set_value(text); }}};
};

TEST_F(FaultTest, ABadPacketHaltsTheQueue) {
  send(engine, sdma::Packet<1>{{0xFF}}, sdma::fence(address_of(&after), 1));
  expect_fault("unknown packet 0x000000ff (at ring position 256)");
}

TEST_F(FaultTest, APacketAcrossTheEndOfTheRing) {
  const sdma::Ring& ring = engine.ring();
  const auto packet = sdma::fence(address_of(&after), 1);
  for (int i = 0; i < 4; ++i) *ring.at(248 + 4 * i) = packet.words[i];
  ASSERT_EQ(sdma::publish(ring, {248, 248, 264}, Deadline()), Outcome::kDone);
  expect_fault("crosses the end of the ring");
}

TEST_F(FaultTest, ADoorbellAheadOfTheWritePointer) {
  store_relaxed<uint64_t>(engine.ring().doorbell, 252);
  engine.resume();
  expect_fault("ahead of wptr");
}

TEST_F(FaultTest, OnRequest) {
  engine.inject_fault();
  send(engine, sdma::fence(address_of(&after), 1));
  expect_fault("on request");
}

}  // namespace
}  // namespace ferry::host
