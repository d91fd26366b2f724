#include "ferry/detail/footprint.hpp"

#include <gtest/gtest.h>

namespace ferry {
namespace {

// A bit for each byte.
uint64_t bytes_of(const Footprint& matrix) {
  uint64_t bits = 0;
  for (uint64_t i = 0; i < matrix.rows; ++i)
    bits |= ((uint64_t{1} << matrix.width) - 1) << matrix.row(i);
  return bits;
}

TEST(Footprint, EveryPairOfSmallMatrices) {
  std::vector<Footprint> all;
  for (uintptr_t start = 0; start < 12; ++start) {
    for (uint64_t rows = 0; rows < 5; ++rows) {
      for (uint64_t pitch = 1; pitch < 8; ++pitch) {
        for (uint64_t width = 1; width <= pitch; ++width)
          all.push_back({start, rows, width, pitch});
      }
    }
  }
  for (const Footprint& a : all) {
    for (const Footprint& b : all) {
      ASSERT_EQ(overlap(a, b), (bytes_of(a) & bytes_of(b)) != 0)
          << std::hex << bytes_of(a) << " and " << bytes_of(b);
    }
  }
}

}  // namespace
}  // namespace ferry
