#include "kernels/host/convert.hpp"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>

namespace ferry::host {
namespace {

// Nine elements: the first takes the vector path, where there is one, and the last the scalar path.
struct Convert : testing::TestWithParam<ferry_dtype> {
  static int fraction_bits() { return GetParam() == FERRY_F16 ? 10 : 7; }
  static uint32_t infinity() { return 0x7FFF >> fraction_bits() << fraction_bits(); }

  // By the format's definition. The code of infinity gives the power of two that it replaces.
  static double magnitude(uint32_t code) {
    const int exponent = code >> fraction_bits();
    const int bias = GetParam() == FERRY_F16 ? 15 : 127;
    const double fraction = std::ldexp(code % (1 << fraction_bits()), -fraction_bits());
    return exponent == 0 ? std::ldexp(fraction, 1 - bias)
                         : std::ldexp(1 + fraction, exponent - bias);
  }
  static std::array<float, 2> widened(uint32_t code) {
    std::array<uint16_t, 9> from{};
    std::array<float, 9> to{};
    from.fill(code);
    widen(GetParam(), from.data(), to.data(), 9);
    return {to.front(), to.back()};
  }
  static std::array<uint32_t, 2> narrowed(float value) {
    std::array<float, 9> from{};
    std::array<uint16_t, 9> to{};
    from.fill(value);
    narrow(GetParam(), from.data(), to.data(), 9);
    return {to.front(), to.back()};
  }
};
INSTANTIATE_TEST_SUITE_P(, Convert, testing::Values(FERRY_BF16, FERRY_F16),
                         [](const auto& type) { return type.param == FERRY_F16 ? "f16" : "bf16"; });

template <typename T>
std::array<T, 2> twice(T value) {
  return {value, value};
}

TEST_P(Convert, EveryFiniteValueAndEveryTie) {
  for (const uint32_t sign : {0, 0x8000}) {
    for (uint32_t size = 0; size < infinity(); ++size) {
      const uint32_t code = sign | size;
      const float unit = sign != 0 ? -1 : 1;
      const float value = unit * magnitude(size);
      const float tie = unit * (magnitude(size) + magnitude(size + 1)) / 2;
      ASSERT_EQ(widened(code), twice(value));
      ASSERT_EQ(narrowed(value), twice(code));
      ASSERT_EQ(narrowed(std::nextafter(tie, 0.0F)), twice(code));
      ASSERT_EQ(narrowed(tie), twice(code + code % 2));
      ASSERT_EQ(narrowed(std::nextafter(tie, unit * INFINITY)), twice(code + 1));
    }
  }
}

TEST_P(Convert, InfinitiesAndNaNs) {
  EXPECT_EQ(widened(infinity()), twice(INFINITY));
  EXPECT_EQ(narrowed(-INFINITY), twice(0x8000 | infinity()));
  for (const float nan : widened(infinity() + 1)) EXPECT_TRUE(std::isnan(nan));
  for (const uint32_t nan : {0x7F800001U, 0xFFFFFFFFU}) {
    for (const uint32_t code : narrowed(std::bit_cast<float>(nan))) {
      EXPECT_GT(code & 0x7FFF, infinity());
    }
  }
}

}  // namespace
}  // namespace ferry::host
