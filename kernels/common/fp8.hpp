// FP8 values, held as their bits. The conversions are integer code, so every back end has all three
// types and gives the same bits.
#pragma once

#include "kernels/common/matrix_view.hpp"

namespace ferry {

struct Fp8Format {
  int mantissa_bits, bias;
  uint32_t largest;  // the bits of the largest finite value
  uint32_t nan;

  FERRY_HD static constexpr Fp8Format of(ferry_dtype dtype) {
    return dtype == FERRY_E4M3FN     ? Fp8Format{3, 7, 0x7E, 0x7F}
           : dtype == FERRY_E4M3FNUZ ? Fp8Format{3, 8, 0x7F, 0x80}
                                     : Fp8Format{2, 15, 0x7B, 0x7F};
  }

  // The bits of -0 are then its NaN.
  FERRY_HD constexpr bool lacks_negative_zero() const { return nan == 0x80; }
  // A normal value's fp32 has `dropped` more bits, and an exponent that is higher by `rebias`.
  FERRY_HD constexpr int dropped() const { return 23 - mantissa_bits; }
  FERRY_HD constexpr uint32_t rebias() const { return static_cast<uint32_t>(127 - bias) << 23; }
  FERRY_HD float largest_value() const {
    return __builtin_bit_cast(float, (largest << dropped()) + rebias());
  }
};

// Rounds to nearest even. A value beyond the largest, infinity too, becomes the largest.
FERRY_HD uint8_t to_fp8(const Fp8Format& format, float value) {
  const auto bits = __builtin_bit_cast(uint32_t, value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  if (magnitude > 0x7F800000) return static_cast<uint8_t>(format.nan);
  // The type's subnormals have the spacing of its first normal values, and so keep fewer bits.
  const int exponent = static_cast<int>(magnitude >> 23) - 127 + format.bias;
  const uint32_t wide =
      exponent > 0 ? magnitude - format.rebias() : (magnitude & 0x7FFFFF) | 0x800000;
  const int shift = lesser(format.dropped() + greater(1 - exponent, 0), 25);
  const uint32_t rounded = (wide + (1U << (shift - 1)) - 1 + (wide >> shift & 1)) >> shift;
  if (rounded == 0 && format.lacks_negative_zero()) return 0;
  return static_cast<uint8_t>((bits >> 24 & 0x80) | lesser(rounded, format.largest));
}

// Exact.
FERRY_HD float from_fp8(const Fp8Format& format, uint8_t bits) {
  const uint32_t magnitude = bits & 0x7FU, sign = static_cast<uint32_t>(bits & 0x80) << 24;
  const auto of = [](uint32_t wide) { return __builtin_bit_cast(float, wide); };
  if (bits == format.nan) return of(0x7FC00000);
  if (magnitude > format.largest) {
    const bool infinite = format.mantissa_bits == 2 && magnitude == format.largest + 1;
    return of(infinite ? sign | 0x7F800000 : 0x7FC00000);
  }
  const uint32_t wide = sign | ((magnitude << format.dropped()) + format.rebias());
  if (magnitude >> format.mantissa_bits != 0) return of(wide);
  // A subnormal lacks the leading 1, and has twice the exponent's worth.
  const float subnormal = 2 * (of(wide & 0x7FFFFFFF) - of(format.rebias()));
  return sign != 0 ? -subnormal : subnormal;
}

}  // namespace ferry
