// A word is 8 bytes of a row: four 16-bit elements, or two of f32. The last word of a row is filled
// up with zeros.
#pragma once

#include "ferry/detail/wait.hpp"
#include "kernels/common/row_sum.hpp"

#if defined(__CUDACC__) || defined(__HIP__)
#include "kernels/common/gpu/convert.hpp"
#else
#include "base/half.hpp"
#endif

namespace ferry {

inline constexpr int kWordBytes = sizeof(uint64_t);

// A caller's buffer is aligned only to an element. `bytes` is what remains of its row.
template <typename Count>
FERRY_HD uint64_t load_word(const std::byte* from, Count bytes) {
  if (reinterpret_cast<uintptr_t>(from) % kWordBytes == 0 && bytes >= kWordBytes)
    return *reinterpret_cast<const uint64_t*>(from);
  uint64_t word = 0;
  FERRY_ROLLED
  for (int i = 0; i < lesser<Count>(bytes, kWordBytes); i += 2) {
    word |= uint64_t{*reinterpret_cast<const uint16_t*>(from + i)} << 8 * i;
  }
  return word;
}

// `Element` is the smallest piece that it may store.
template <typename Element = uint16_t, typename Count, typename Word>
FERRY_HD void store_word(std::byte* to, Count bytes, Word word) {
  constexpr int kBytes = sizeof(Word);
  if (reinterpret_cast<uintptr_t>(to) % kBytes == 0 && bytes >= kBytes) {
    *reinterpret_cast<Word*>(to) = word;
    return;
  }
  FERRY_ROLLED
  for (int i = 0; i < lesser<Count>(bytes, kBytes); i += sizeof(Element)) {
    *reinterpret_cast<Element*>(to + i) = static_cast<Element>(word >> 8 * i);
  }
}

// A word's elements in fp32. Of f32, the last two are 0.
struct WordValues {
  static constexpr int kCount = 4;

  float at[kCount];
};

namespace word_detail {

template <ferry_dtype kDtype>
FERRY_HD WordValues widen_halves(uint64_t word) {
  WordValues values;
  for (int i = 0; i < WordValues::kCount; ++i) {
    const auto bits = static_cast<uint16_t>(word >> 16 * i);
#if defined(__CUDACC__) || defined(__HIP__)
    values.at[i] = widen<kDtype>(bits);
#else
    values.at[i] = from_half(kDtype, bits);
#endif
  }
  return values;
}

template <ferry_dtype kDtype>
FERRY_HD uint64_t narrow_halves(const WordValues& values) {
  uint64_t word = 0;
  for (int i = 0; i < WordValues::kCount; ++i) {
    const float value = values.at[i];
#if defined(__CUDACC__) || defined(__HIP__)
    const uint32_t bits = narrow_pair<kDtype>(value, 0);
#else
    const uint32_t bits = kDtype == FERRY_BF16 ? to_bf16(value) : to_half(kDtype, value);
#endif
    word |= uint64_t{value != value ? quiet_nan(kDtype) : bits} << 16 * i;
  }
  return word;
}

}  // namespace word_detail

FERRY_HD float float_of(uint64_t bits) {
  return __builtin_bit_cast(float, static_cast<uint32_t>(bits));
}

// Every NaN comes out as quiet_nan().
FERRY_HD uint32_t bits_of(float value) {
  return value != value ? quiet_nan(FERRY_F32) : __builtin_bit_cast(uint32_t, value);
}

FERRY_HD WordValues widen_word(ferry_dtype dtype, uint64_t word) {
  if (dtype == FERRY_BF16) return word_detail::widen_halves<FERRY_BF16>(word);
  if (dtype == FERRY_F16) return word_detail::widen_halves<FERRY_F16>(word);
  return {{float_of(word), float_of(word >> 32), 0, 0}};
}

// Rounds as a RowSum does.
FERRY_HD uint64_t narrow_word(ferry_dtype dtype, const WordValues& values) {
  if (dtype == FERRY_BF16) return word_detail::narrow_halves<FERRY_BF16>(values);
  if (dtype == FERRY_F16) return word_detail::narrow_halves<FERRY_F16>(values);
  return uint64_t{bits_of(values.at[1])} << 32 | bits_of(values.at[0]);
}

}  // namespace ferry
