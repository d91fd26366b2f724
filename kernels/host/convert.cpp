#include "kernels/host/convert.hpp"

#include <bit>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace ferry::host {
namespace {

constexpr uint32_t kInfinity = 0x7F800000;
constexpr uint32_t kRebias = (127 - 15) << 23;  // between the exponents of fp32 and f16

uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }

uint32_t shift_to_nearest_even(uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

float from_bf16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

uint16_t to_bf16(float value) {
  const uint32_t bits = bits_of(value);
  return (bits & 0x7FFFFFFF) > kInfinity ? bits >> 16 | 0x40 : shift_to_nearest_even(bits, 16);
}

float from_f16(uint32_t bits) {
  const uint32_t size = bits & 0x7FFF;
  const uint32_t wide = size < 0x400    ? bits_of(static_cast<float>(size) * 0x1p-24F)
                        : size < 0x7C00 ? (size << 13) + kRebias
                                        : size << 13 | kInfinity;
  return std::bit_cast<float>((bits & 0x8000) << 16 | wide);
}

uint16_t to_f16(float value) {
  const uint32_t sign = bits_of(value) >> 16 & 0x8000;
  const uint32_t size = bits_of(value) & 0x7FFFFFFF;
  if (size > kInfinity) return sign | 0x7E00;
  if (size >= bits_of(0x1p16F)) return sign | 0x7C00;
  if (size >= bits_of(0x1p-14F)) return sign | shift_to_nearest_even(size - kRebias, 13);
  // Floats next to 0.5 are as far apart as subnormal f16s, so this addition does the rounding.
  return sign | (bits_of(std::bit_cast<float>(size) + 0.5F) - bits_of(0.5F));
}

#if defined(__x86_64__)

// Every processor with AVX2 has F16C.
bool has_vectors() { return __builtin_cpu_supports("avx2"); }

// Each returns how many leading elements it converted.
[[gnu::target("avx2,f16c")]] int64_t widen_vectors(ferry_dtype dtype, const uint16_t* from,
                                                   float* to, int64_t count) {
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    const __m128i in = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i));
    _mm256_storeu_ps(to + i, dtype == FERRY_F16 ? _mm256_cvtph_ps(in)
                                                : _mm256_castsi256_ps(_mm256_slli_epi32(
                                                      _mm256_cvtepu16_epi32(in), 16)));
  }
  return i;
}

[[gnu::target("avx2,f16c")]] int64_t narrow_vectors(ferry_dtype dtype, const float* from,
                                                    uint16_t* to, int64_t count) {
  const int64_t whole = count / 8 * 8;
  if (dtype == FERRY_F16) {
    for (int64_t i = 0; i < whole; i += 8) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i),
                       _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
    }
  } else {
    for (int64_t i = 0; i < whole; ++i) to[i] = to_bf16(from[i]);  // the compiler vectorises it
  }
  return whole;
}

#else

bool has_vectors() { return false; }
int64_t widen_vectors(ferry_dtype, const uint16_t*, float*, int64_t) { return 0; }
int64_t narrow_vectors(ferry_dtype, const float*, uint16_t*, int64_t) { return 0; }

#endif

}  // namespace

void widen(ferry_dtype dtype, const uint16_t* from, float* to, int64_t count) {
  for (int64_t i = has_vectors() ? widen_vectors(dtype, from, to, count) : 0; i < count; ++i) {
    to[i] = dtype == FERRY_F16 ? from_f16(from[i]) : from_bf16(from[i]);
  }
}

void narrow(ferry_dtype dtype, const float* from, uint16_t* to, int64_t count) {
  for (int64_t i = has_vectors() ? narrow_vectors(dtype, from, to, count) : 0; i < count; ++i) {
    to[i] = dtype == FERRY_F16 ? to_f16(from[i]) : to_bf16(from[i]);
  }
}

}  // namespace ferry::host
