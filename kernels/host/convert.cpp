#include "kernels/host/convert.hpp"

#include <array>
#include <cstring>

#include "base/half.hpp"
#include "kernels/common/fp8.hpp"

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

const std::array<float, 256>& values_of(ferry_dtype fp8) {
  static const auto kValues = [] {
    std::array<std::array<float, 256>, FERRY_E5M2 - FERRY_E4M3FN + 1> values{};
    for (size_t type = 0; type < values.size(); ++type) {
      const Fp8Format format = Fp8Format::of(static_cast<ferry_dtype>(FERRY_E4M3FN + type));
      for (int bits = 0; bits < 256; ++bits)
        values[type][bits] = from_fp8(format, static_cast<uint8_t>(bits));
    }
    return values;
  }();
  return kValues[fp8 - FERRY_E4M3FN];
}

}  // namespace

void widen_scaled(const ScaledRow& row, int32_t k, float* to, int32_t count) {
  if (!is_fp8(row.dtype)) return widen(row.dtype, row.from, to, count);
  const std::array<float, 256>& values = values_of(row.dtype);
  const auto* bits = static_cast<const uint8_t*>(row.from);
  for (int32_t i = 0; i < count;) {
    int32_t span = 0, end = count;
    if (row.span == ScaleSpan::kBlock) {
      span = (k + i) / kScaleBlock;
      end = lesser(end, (span + 1) * kScaleBlock - k);
    } else if (row.span == ScaleSpan::kOwner) {
      span = owner_of(*row.schedule, k + i);
      end = lesser(end, row.schedule->edges[span + 1] - k);
    }
    const float scale = *row.scales.at(row.number, span);
    for (; i < end; ++i) to[i] = values[bits[i]] * scale;
  }
}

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
