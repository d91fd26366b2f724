#include "ferry/detail/sdma/split.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "engines/host/decode.hpp"
#include "tests/engines/sdma/support.hpp"

namespace ferry::sdma {
namespace {

// Nothing here is executed, so the addresses are imaginary and the sizes may be huge.
constexpr uint64_t kFrom = 0x1000'FFFF'F000;
constexpr uint64_t kTo = 0x5000'FFFF'0000;

using Action = host::packet::Copy;

std::vector<Action> read_back(const CopySplit& split) {
  std::vector<Action> actions;
  uint64_t words = 0;
  encode_all(split, [&](const auto& packet) {
    const host::Decoded decoded = host::decode(packet.words, std::size(packet.words));
    words += decoded.words;
    actions.push_back(std::get<Action>(decoded.action));
  });
  EXPECT_EQ(words, split.words());
  return actions;
}

// The packets must tile the rectangle in bands, each byte going to its own place.
void expect_exact_cover(const Copy& copy) {
  const auto pieces = read_back(CopySplit(copy));
  if (copy.width == 0 || copy.height == 0) {
    EXPECT_TRUE(pieces.empty());
    return;
  }
  const bool flat = copy.dst_pitch == copy.width && copy.src_pitch == copy.width;
  const uint64_t width = flat ? copy.width * copy.height : copy.width;
  uint64_t x = 0;
  uint64_t y = 0;
  uint64_t band = 0;
  for (const auto& piece : pieces) {
    if (x == 0) band = piece.height;
    ASSERT_EQ(piece.height, band);
    ASSERT_EQ(piece.dst, copy.dst + y * copy.dst_pitch + x);
    ASSERT_EQ(piece.src, copy.src + y * copy.src_pitch + x);
    if (band > 1) {
      ASSERT_EQ(piece.dst_pitch, copy.dst_pitch);
      ASSERT_EQ(piece.src_pitch, copy.src_pitch);
    }
    x += piece.width;
    ASSERT_LE(x, width);
    if (x == width) {
      x = 0;
      y += band;
    }
  }
  EXPECT_EQ(x, 0U);
  EXPECT_EQ(y, flat ? 1 : copy.height);
}

TEST(Split, EmptyRequestsHaveNoPackets) {
  EXPECT_EQ(CopySplit({kTo, kFrom, 0}).words(), 0U);
  EXPECT_EQ(CopySplit({kTo, kFrom, 0, 5, 8, 8}).words(), 0U);
  EXPECT_EQ(CopySplit({kTo, kFrom, 4, 0, 8, 8}).words(), 0U);
  EXPECT_EQ(CopySplit({kTo, kFrom, 8, 0, 8, 8}).words(), 0U);
}

TEST(Split, ChoosesTheFormThatTheHardwareCanTake) {
  const auto words = [](const Copy& copy) { return CopySplit(copy).words(); };
  EXPECT_EQ(words({kTo, kFrom, 64, 100, 64, 64}), 7U);          // contiguous
  EXPECT_EQ(words({kTo, kFrom, 64, 100, 128, 64}), 13U);        // one window
  EXPECT_EQ(words({kTo + 1, kFrom + 2, 7, 100, 8, 12}), 13U);   // byte elements
  EXPECT_EQ(words({kTo, kFrom, 64, 16385, 128, 64}), 26U);      // too tall for one
  EXPECT_EQ(words({kTo, kFrom, 16385, 9, 32768, 32768}), 26U);  // too wide for one
  EXPECT_EQ(words({kTo, kFrom, 64, 100, 1 << 23, 64}), 13U);    // the longest pitch
  EXPECT_EQ(words({kTo, kFrom, 64, 100, 3 << 22, 64}), 700U);   // pitch too long
  EXPECT_EQ(words({kTo, kFrom, 62, 100, 126, 64}), 700U);       // pitch not in words
  EXPECT_EQ(words({kTo, kFrom, 64, 100, 64, 0}), 700U);         // one row, repeated
}

TEST(Split, GigabyteCopiesAreCut) {
  const std::pair<uint64_t, uint64_t> cases[] = {
      {0x3FFFE0, 1},     {0x3FFFE1, 2},           {128 << 20, 33},          {256 << 20, 65},
      {1ULL << 30, 257}, {(1ULL << 30) + 1, 257}, {(1ULL << 32) + 64, 1025}};
  for (const auto& [bytes, packets] : cases) {
    EXPECT_EQ(CopySplit({kTo, kFrom, bytes}).packets(), packets);
    expect_exact_cover({kTo, kFrom, bytes});
  }
}

TEST(Split, AnyCopyIsCoveredExactly) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): failures repeat
  // Sizes crowd round the limits, in every element size.
  const auto size = [&]() -> uint64_t {
    const uint64_t limits[] = {2, 64, 1 << 14, 1 << 19, kMaxLinearBytes};
    return (limits[random() % 5] + random() % 5 - 2) << random() % 5;
  };
  int windowed = 0;
  for (int i = 0; i < 5000 && !HasFailure(); ++i) {
    const auto offset = [&] { return random() % 2 * (random() % 32); };
    Copy copy{kTo + offset(), kFrom + offset(), size()};
    const auto pitch = [&] {
      const uint64_t choices[] = {copy.width, round_up<uint64_t>(copy.width + 3, 4),
                                  round_up<uint64_t>(copy.width + 1, 16), size()};
      return choices[random() % 4];
    };
    copy.dst_pitch = pitch();
    copy.src_pitch = pitch();
    copy.height = random() % 6;
    if (CopySplit(copy).packet_words() == kWindowWords) {
      ++windowed;
      if (random() % 2 == 0) copy.height = kMaxWindowHeight * (1 + random() % 2) + random() % 3 - 1;
    }
    SCOPED_TRACE(i);
    expect_exact_cover(copy);
  }
  EXPECT_GT(windowed, 500);
}

}  // namespace
}  // namespace ferry::sdma
