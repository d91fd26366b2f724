// Elements to and from fp32, on NVIDIA and AMD GPUs.
#pragma once

#include "kernels/common/matrix_view.hpp"

#define FERRY_DEVICE __attribute__((device)) __attribute__((always_inline)) inline

namespace ferry {

// Of the element in the low bits.
template <ferry_dtype kDtype>
FERRY_DEVICE float widen(uint32_t bits) {
  float value;
  if constexpr (kDtype != FERRY_F16) {
    value = __builtin_bit_cast(float, kDtype == FERRY_BF16 ? bits << 16 : bits);
  } else {
#if defined(__HIP__)
    value = __builtin_bit_cast(_Float16, static_cast<uint16_t>(bits));
#else
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<uint16_t>(bits)));
#endif
  }
  return value;
}

// Rounds two values to a 2-byte type, to nearest even, and packs them. A NaN stays a NaN.
template <ferry_dtype kDtype>
FERRY_DEVICE uint32_t narrow_pair(float low, float high) {
  uint32_t pair;
#if defined(__HIP__)
  using Floats = float __attribute__((ext_vector_type(2)));
  if constexpr (kDtype == FERRY_F16) {
    using Pair = _Float16 __attribute__((ext_vector_type(2)));
    pair = __builtin_bit_cast(uint32_t, __builtin_convertvector((Floats{low, high}), Pair));
  } else {
#if defined(__gfx950__)
    using Pair = __bf16 __attribute__((ext_vector_type(2)));
    pair = __builtin_bit_cast(uint32_t, __builtin_convertvector((Floats{low, high}), Pair));
#else
    const auto rounded = [](float value) {
      const auto bits = __builtin_bit_cast(uint32_t, value);
      return __builtin_isnan(value) ? 0x7FC00000U : bits + 0x7FFF + (bits >> 16 & 1);
    };
    pair = __builtin_amdgcn_perm(rounded(high), rounded(low), 0x07060302);  // their upper halves
#endif
  }
#else
  if constexpr (kDtype == FERRY_F16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
#endif
  return pair;
}

}  // namespace ferry
