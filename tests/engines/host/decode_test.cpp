#include "engines/host/decode.hpp"

#include <gtest/gtest.h>

#include <string>

#include "tests/engines/sdma/support.hpp"

namespace ferry::host {
namespace {

using test::Words;
using test::words_of;

constexpr uint64_t kSrc = 0x1'0000'0000;
constexpr uint64_t kDst = 0x7'0000'0000;

testing::AssertionResult faults(const Words& words, const std::string& reason,
                                size_t published = 99) {
  try {
    decode(words, published);
    return testing::AssertionFailure() << "it was accepted";
  } catch (const EngineFault& fault) {
    const std::string message = fault.what();
    return testing::AssertionResult(message.find(reason) != std::string::npos) << message;
  }
}

TEST(Decode, EveryReservedBitIsAFault) {
  const uint32_t all = ~0U;
  const std::pair<Words, Words> packets_and_reserved_bits[] = {
      {words_of(sdma::nop()), {0xC0000000}},
      {words_of(sdma::linear_copy(kDst, kSrc, 8)), {0xFFFF0000, 0xC0000000, all}},
      {words_of(sdma::window_copy({kDst, 64}, {kSrc, 64}, 8, 2, 2)),
       {0x1FFF0000, 0, 0, 0xC000C000, 0x1FFF, all, 0, 0, 0xC000C000, 0x1FFF, all, 0xC000C000, all}},
      {words_of(sdma::fence(kDst, 1)), {0xFFFF0000}},
      {words_of(sdma::poll(kDst, 1)), {0x0FFF0000, 0, 0, 0, 0, 0xF0000000}},
      {words_of(sdma::atomic_add64(kDst, 1)), {0x01FF0000, 0, 0, 0, 0, all, all, all}},
      {words_of(sdma::timestamp(kDst)), {0xFFFF0000}}};
  for (const auto& [packet, reserved] : packets_and_reserved_bits) {
    EXPECT_EQ(decode(packet, packet.size()).words, packet.size());
    for (size_t bit = 0; bit < reserved.size() * 32; ++bit) {
      if ((reserved[bit / 32] >> bit % 32 & 1) == 0) continue;
      Words broken = packet;
      broken[bit / 32] |= 1U << bit % 32;
      EXPECT_TRUE(faults(broken, "reserved bits")) << "header " << packet[0] << ", bit " << bit;
    }
  }
}

TEST(Decode, LimitsAreFaults) {
  EXPECT_TRUE(faults(words_of(sdma::linear_copy(kDst, kSrc, 0x3FFFE1)), "limit"));
  EXPECT_TRUE(faults(words_of(sdma::linear_copy(kDst, kSrc, 0)), "limit"));
  EXPECT_TRUE(faults(words_of(sdma::window_copy({kDst, 64}, {kSrc, 64}, 32, 2, 5)), "limit"));
  EXPECT_TRUE(faults(words_of(sdma::window_copy({kDst, 8}, {kSrc, 64}, 12, 2, 0)), "wider"));
}

TEST(Decode, MisalignmentsAreFaults) {
  EXPECT_TRUE(faults(words_of(sdma::fence(kDst + 2, 1)), "aligned"));
  EXPECT_TRUE(faults(words_of(sdma::atomic_add64(kDst + 4, 1)), "aligned"));
  EXPECT_TRUE(faults(words_of(sdma::poll(kDst + 1, 1)), "aligned"));
  EXPECT_TRUE(faults(words_of(sdma::timestamp(kDst + 8)), "aligned"));
  EXPECT_TRUE(faults(words_of(sdma::window_copy({kDst, 10}, {kSrc, 8}, 4, 2, 1)), "aligned"));
  EXPECT_TRUE(faults(words_of(sdma::fence(0, 1)), "null"));
}

TEST(Decode, OverlapIsAFaultButInterleavingIsNot) {
  EXPECT_TRUE(faults(words_of(sdma::linear_copy(kSrc + 7, kSrc, 8)), "overlap"));
  EXPECT_TRUE(
      faults(words_of(sdma::window_copy({kSrc + 16, 64}, {kSrc, 48}, 16, 9, 2)), "overlap"));
  EXPECT_EQ(decode(sdma::window_copy({kSrc + 16, 32}, {kSrc, 32}, 16, 9, 2).words, 13).words, 13U);
}

TEST(Decode, UnknownAndTruncatedPacketsAreFaults) {
  EXPECT_TRUE(faults({0x00000A01, 0, 0, 0, 0, 0, 0}, "unknown packet"));
  EXPECT_TRUE(faults({0x1E00000A, 8, 0, 1, 0, 0, 0, 0}, "no 64-bit addition"));
  EXPECT_TRUE(faults({0xD0000008, 8, 0, 1, ~0U, 0x0FFF0004}, "equality"));
  EXPECT_TRUE(faults({0xB0000008, 8, 0, 1, 0xFF, 0x0FFF0004}, "equality"));
  EXPECT_TRUE(faults({0x00000005, 8, 0}, "end of the ring"));
  EXPECT_TRUE(faults({0x00020000, 0}, "end of the ring"));
  EXPECT_TRUE(faults({0x00000005, 8, 0, 0}, "write pointer", 3));
  EXPECT_EQ(decode(Words{0x00020000, ~0U, ~0U}, 3).words, 3U);
}

}  // namespace
}  // namespace ferry::host
