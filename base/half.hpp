// Single bf16 and f16 values on the host, held as their bits.
#pragma once

#include <ferry/ferry.h>

#include <bit>
#include <cmath>
#include <cstdint>

namespace ferry {

// A NaN in both types, to fill a result with before it is computed.
constexpr uint16_t kHalfNan = 0x7fff;

inline float from_half(ferry_dtype dtype, uint16_t bits) {
  if (dtype == FERRY_F16) return static_cast<float>(std::bit_cast<_Float16>(bits));
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

// Rounds once, to nearest with ties to even. Too large a value becomes infinite, and a NaN stays a
// NaN.
inline uint16_t to_half(ferry_dtype dtype, double value) {
  if (dtype == FERRY_F16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  const auto single = static_cast<float>(value);
  auto bits = std::bit_cast<uint32_t>(single);
  if (std::isnan(single)) return bits >> 16 | 0x40;
  // Of the two floats around the value, the odd one is no tie, and so rounds as the value does.
  if (single != value) bits = (bits - (std::abs(single) > std::abs(value) ? 1 : 0)) | 1;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace ferry
