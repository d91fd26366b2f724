#include "ferry/detail/sdma/packets.hpp"

#include <gtest/gtest.h>

#include "tests/engines/sdma/support.hpp"

namespace ferry::sdma {
namespace {

using test::Words;
using test::words_of;

constexpr uint64_t kSrc = 0x0000'7F12'3456'7800;
constexpr uint64_t kDst = 0x0000'7EAB'CDEF'0120;

TEST(Packets, Nop) {
  EXPECT_EQ(words_of(nop()), Words{0});
  EXPECT_EQ(words_of(nop(kMaxNopSkip)), Words{0x3FFF0000});
}

TEST(Packets, LinearCopyNamesItsSourceFirst) {
  EXPECT_EQ(words_of(linear_copy(kDst + 1, kSrc + 3, 4096)),
            (Words{0x00000001, 0xFFF, 0, 0x34567803, 0x7F12, 0xCDEF0121, 0x7EAB}));
  EXPECT_EQ(linear_copy(kDst, kSrc, 1).words[1], 0U);
  EXPECT_EQ(linear_copy(kDst, kSrc, kMaxLinearBytes).words[1], 0x3FFFDFU);
}

TEST(Packets, WindowCopyCountsElements) {
  EXPECT_EQ(words_of(window_copy({kDst, 16384}, {kSrc, 2048}, 1024, 100, 4)),
            (Words{0x80000401, 0x34567800, 0x7F12, 0, 0x000FE000, 0, 0xCDEF0120, 0x7EAB, 0,
                   0x007FE000, 0, 0x0063003F, 0}));
}

TEST(Packets, WindowCopyCarriesMisalignmentAsX) {
  EXPECT_EQ(words_of(window_copy({kDst + 6, 24}, {kSrc, 12}, 10, 3, 1)),
            (Words{0x20000401, 0x34567800, 0x7F12, 0, 0xA000, 0, 0xCDEF0124, 0x7EAB, 1, 0x16000, 0,
                   0x00020004, 0}));
}

TEST(Packets, WindowCopyAtEveryLimit) {
  EXPECT_EQ(words_of(window_copy({kDst + 1, 1 << 19}, {kSrc + 3, 1 << 19}, 16384, 16384, 0)),
            (Words{0x00000401, 0x34567800, 0x7F12, 3, 0xFFFFE000, 0, 0xCDEF0120, 0x7EAB, 1,
                   0xFFFFE000, 0, 0x3FFF3FFF, 0}));
}

TEST(Packets, Fence) {
  EXPECT_EQ(words_of(fence(kDst, 0xDEADBEEF)), (Words{0x00000005, 0xCDEF0120, 0x7EAB, 0xDEADBEEF}));
}

TEST(Packets, AtomicAdd) {
  EXPECT_EQ(words_of(atomic_add64(kDst, 0x2'0000'0001)),
            (Words{0x5E00000A, 0xCDEF0120, 0x7EAB, 1, 2, 0, 0, 0}));
}

TEST(Packets, Poll) {
  EXPECT_EQ(words_of(poll(kDst, 7)),
            (Words{0xB0000008, 0xCDEF0120, 0x7EAB, 7, 0xFFFFFFFF, 0x0FFF0004}));
}

TEST(Packets, Timestamp) {
  EXPECT_EQ(words_of(timestamp(kDst)), (Words{0x0000020D, 0xCDEF0120, 0x7EAB}));
}

}  // namespace
}  // namespace ferry::sdma
