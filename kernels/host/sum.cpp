#include "kernels/host/sum.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "kernels/host/convert.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace ferry::host {
namespace {

#if defined(__x86_64__)

// 32 bytes of elements, as fp32. Those of bf16 are split into the even and the odd ones.
struct Wide {
  __m256 first, second;
};

template <ferry_dtype kDtype>
[[gnu::target("avx2,f16c"), gnu::always_inline]] inline Wide load(const std::byte* from) {
  const __m256i bits = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
  if constexpr (kDtype == FERRY_F32) {
    return {_mm256_castsi256_ps(bits), _mm256_setzero_ps()};
  } else if constexpr (kDtype == FERRY_F16) {
    return {_mm256_cvtph_ps(_mm256_castsi256_si128(bits)),
            _mm256_cvtph_ps(_mm256_extracti128_si256(bits, 1))};
  } else {
    return {_mm256_castsi256_ps(_mm256_slli_epi32(bits, 16)),
            _mm256_castsi256_ps(_mm256_blend_epi16(bits, _mm256_setzero_si256(), 0x55))};
  }
}

[[gnu::target("avx2"), gnu::always_inline]] inline __m256 with_quiet_nans(__m256 values) {
  return _mm256_blendv_ps(values, _mm256_set1_ps(std::bit_cast<float>(quiet_nan(FERRY_F32))),
                          _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
}

// Leaves each bf16 in the upper half of its word.
[[gnu::target("avx2"), gnu::always_inline]] inline __m256i round_to_bf16(__m256 values) {
  using Words = uint32_t __attribute__((vector_size(32)));
  const auto bits = reinterpret_cast<Words>(values);
  return reinterpret_cast<__m256i>(bits + 0x7FFF + (bits >> 16 & 1));
}

template <ferry_dtype kDtype>
[[gnu::target("avx2,f16c"), gnu::always_inline]] inline void store(std::byte* to, Wide sums) {
  const __m256 first = with_quiet_nans(sums.first), second = with_quiet_nans(sums.second);
  __m256i bits = _mm256_castps_si256(first);
  if constexpr (kDtype == FERRY_F16) {
    bits = _mm256_set_m128i(_mm256_cvtps_ph(second, _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(first, _MM_FROUND_TO_NEAREST_INT));
  } else if constexpr (kDtype == FERRY_BF16) {
    bits = _mm256_blend_epi16(round_to_bf16(second), _mm256_srli_epi32(round_to_bf16(first), 16),
                              0x55);
  }
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), bits);
}

template <ferry_dtype kDtype>
[[gnu::target("avx2,f16c"), gnu::always_inline]] inline void add(Wide& sums,
                                                                 const std::byte* from) {
  const Wide term = load<kDtype>(from);
  sums = {sums.first + term.first, sums.second + term.second};
}

// Sums whole cache lines, and returns their bytes.
template <ferry_dtype kDtype>
[[gnu::target("avx2,f16c")]] int64_t sum_lines(std::byte* to, const std::byte* const* from,
                                               int sources, int64_t bytes) {
  int64_t at = 0;
  for (; at + 64 <= bytes; at += 64) {
    Wide low = load<kDtype>(from[0] + at), high = load<kDtype>(from[0] + at + 32);
    for (int s = 1; s < sources; ++s) {
      add<kDtype>(low, from[s] + at);
      add<kDtype>(high, from[s] + at + 32);
    }
    store<kDtype>(to + at, low);
    store<kDtype>(to + at + 32, high);
  }
  return at;
}

int64_t sum_vectors(ferry_dtype dtype, std::byte* to, const std::byte* const* from, int sources,
                    int64_t bytes) {
  if (!__builtin_cpu_supports("avx2")) return 0;
  if (dtype == FERRY_BF16) return sum_lines<FERRY_BF16>(to, from, sources, bytes);
  if (dtype == FERRY_F16) return sum_lines<FERRY_F16>(to, from, sources, bytes);
  return sum_lines<FERRY_F32>(to, from, sources, bytes);
}

#else

int64_t sum_vectors(ferry_dtype, std::byte*, const std::byte* const*, int, int64_t) { return 0; }

#endif

}  // namespace

void sum(const RowSum& operation, std::byte* to, const std::byte* const* from, int64_t count) {
  const ferry_dtype dtype = operation.dtype;
  const int sources = operation.inputs();
  const DefaultArithmetic arithmetic;
  constexpr int64_t kBlock = 256;
  const int64_t size = element_bytes(dtype);
  std::array<float, kBlock> sums, terms;
  const int64_t done =
      operation.factor == 1 ? sum_vectors(dtype, to, from, sources, count * size) : 0;
  for (int64_t at = done; at < count * size; at += kBlock * size) {
    const int64_t length = std::min(kBlock, count - at / size);
    std::fill_n(sums.begin(), length, -0.0F);
    for (int s = 0; s < sources; ++s) {
      widen(dtype, from[s] + at, terms.data(), length);
      for (int64_t i = 0; i < length; ++i) sums[i] += terms[i];
      for (int64_t i = 0; i < length && s + 1 == operation.terms; ++i) sums[i] *= operation.factor;
    }
    for (int64_t i = 0; i < length; ++i) {
      if (std::isnan(sums[i])) sums[i] = std::bit_cast<float>(quiet_nan(FERRY_F32));
    }
    narrow(dtype, sums.data(), to + at, length);
  }
}

}  // namespace ferry::host
