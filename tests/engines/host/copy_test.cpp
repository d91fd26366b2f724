#include "kernels/host/copy.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace ferry::host {
namespace {

using Bytes = std::vector<std::byte>;

// `expected` lies at `offset`, and every byte around it is still zero.
bool holds_only(const Bytes& buffer, size_t offset, const std::byte* expected, size_t bytes) {
  Bytes whole(buffer.size());
  std::copy_n(expected, bytes, whole.data() + offset);
  return buffer == whole;
}

TEST(CopyTwice, WritesBothRangesWholeAndNothingElse) {
  constexpr size_t kMargin = 128;
  Bytes source((256 << 10) + kMargin);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures repeat
  for (std::byte& byte : source) byte = static_cast<std::byte>(1 + random() % 255);

  for (const auto copy : {copy_twice, stream_twice}) {
    for (const size_t bytes : {0, 1, 1024, 1025, 1088, 1089, 65535, 65536, 65538, 256 << 10}) {
      for (const size_t shift : {0, 1, 2, 3}) {
        Bytes staged(bytes + kMargin), other(bytes + kMargin);
        const std::byte* from = source.data() + 7 * shift;
        copy(staged.data() + 16 * shift, other.data() + 3 * shift, from, bytes);
        EXPECT_TRUE(holds_only(staged, 16 * shift, from, bytes)) << bytes << ", " << shift;
        EXPECT_TRUE(holds_only(other, 3 * shift, from, bytes)) << bytes << ", " << shift;
      }
    }
  }
}

}  // namespace
}  // namespace ferry::host
