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

// As to_half(), in a form that compilers vectorise.
inline uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return (is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Rounds once, to nearest with ties to even. Too large a value becomes infinite, and a NaN stays a
// NaN.
inline uint16_t to_half(ferry_dtype dtype, double value) {
  if (dtype == FERRY_F16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  const auto single = static_cast<float>(value);
  if (!std::islessgreater(single, value)) return to_bf16(single);
  // Of the two floats around the value, the odd one is no tie, and so rounds as the value does.
  const uint32_t inner =
      std::bit_cast<uint32_t>(single) - (std::abs(single) > std::abs(value) ? 1 : 0);
  return to_bf16(std::bit_cast<float>(inner | 1));
}

}  // namespace ferry
