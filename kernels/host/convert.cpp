#include "kernels/host/convert.hpp"

#include <cstring>

#include "base/half.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace ferry::host {
namespace {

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

void widen(ferry_dtype dtype, const void* from, float* to, int64_t count) {
  if (dtype == FERRY_F32) return void(std::memcpy(to, from, count * sizeof(float)));
  const auto* halves = static_cast<const uint16_t*>(from);
  for (int64_t i = has_vectors() ? widen_vectors(dtype, halves, to, count) : 0; i < count; ++i) {
    to[i] = from_half(dtype, halves[i]);
  }
}

void narrow(ferry_dtype dtype, const float* from, void* to, int64_t count) {
  if (dtype == FERRY_F32) return void(std::memcpy(to, from, count * sizeof(float)));
  auto* halves = static_cast<uint16_t*>(to);
  for (int64_t i = has_vectors() ? narrow_vectors(dtype, from, halves, count) : 0; i < count; ++i) {
    halves[i] = to_half(dtype, from[i]);
  }
}

}  // namespace ferry::host
