#include "kernels/host/sum.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cfenv>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace ferry::host {
namespace {

// The bits of f32 elements. The first 16 take the vector path, where there is one.
using Row = std::array<uint32_t, 17>;

Row row_of(uint32_t bits) {
  Row row{};
  row.fill(bits);
  return row;
}

Row sum_of(uint32_t first, uint32_t second) {
  const std::array terms{row_of(first), row_of(second)};
  const std::array from{reinterpret_cast<const std::byte*>(terms[0].data()),
                        reinterpret_cast<const std::byte*>(terms[1].data())};
  Row sums{};
  sum({FERRY_F32, 2}, reinterpret_cast<std::byte*>(sums.data()), from.data(), sums.size());
  return sums;
}

TEST(Sum, IgnoresAndKeepsTheCallersArithmetic) {
  std::fenv_t before;
  std::fegetenv(&before);
  std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#endif
  constexpr uint32_t kOne = 0x3F800000, kTwoToMinus30 = 0x30800000;
  EXPECT_EQ(sum_of(kOne, kTwoToMinus30), row_of(kOne));
  EXPECT_EQ(sum_of(1, 2), row_of(3)) << "subnormals";
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetenv(&before);
}

}  // namespace
}  // namespace ferry::host
