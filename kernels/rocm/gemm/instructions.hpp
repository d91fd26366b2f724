// The instructions that the GEMM is built from, and all that differs between its targets.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>

#include "kernels/common/gpu/convert.hpp"
#include "kernels/rocm/gemm/layout.hpp"

#if defined(__HIP_DEVICE_COMPILE__) && \
    !(defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__))
#error "Ferry's GEMM supports gfx90a, gfx942 and gfx950; check CMAKE_HIP_ARCHITECTURES"
#endif

namespace ferry::rocm {

template <typename T, int Size>
using Vector = T __attribute__((ext_vector_type(Size)));
using Piece = Vector<uint32_t, 4>;
using Sums = Vector<float, 4>;

#if defined(__gfx950__)
inline constexpr int kLdsBytes = 160 * 1024;
#else
inline constexpr int kLdsBytes = 64 * 1024;
#endif

// Multiplies two fragments. Lane l gets line l % 16 of `a` times lines l / 16 * 4 + (0..3) of `b`.
template <ferry_dtype Type>
FERRY_DEVICE Sums multiply_add(Piece a, Piece b, Sums sums) {
#if defined(__gfx950__)
  if constexpr (Type == FERRY_BF16) {
    using Operand = Vector<__bf16, 8>;
    return __builtin_amdgcn_mfma_f32_16x16x32_bf16(__builtin_bit_cast(Operand, b),
                                                   __builtin_bit_cast(Operand, a), sums, 0, 0, 0);
  } else {
    using Operand = Vector<_Float16, 8>;
    return __builtin_amdgcn_mfma_f32_16x16x32_f16(__builtin_bit_cast(Operand, b),
                                                  __builtin_bit_cast(Operand, a), sums, 0, 0, 0);
  }
#else
  // Half of each piece at a time. That reorders K, but in the same way for both operands.
  if constexpr (Type == FERRY_BF16) {
    const auto x = __builtin_bit_cast(Vector<int16_t, 8>, b);
    const auto y = __builtin_bit_cast(Vector<int16_t, 8>, a);
    sums = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x.lo, y.lo, sums, 0, 0, 0);
    return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x.hi, y.hi, sums, 0, 0, 0);
  } else {
    const auto x = __builtin_bit_cast(Vector<_Float16, 8>, b);
    const auto y = __builtin_bit_cast(Vector<_Float16, 8>, a);
    sums = __builtin_amdgcn_mfma_f32_16x16x16f16(x.lo, y.lo, sums, 0, 0, 0);
    return __builtin_amdgcn_mfma_f32_16x16x16f16(x.hi, y.hi, sums, 0, 0, 0);
  }
#endif
}

// The low (`half` 0) or high elements of two words, as one word.
FERRY_DEVICE uint32_t pair_of(uint32_t first, uint32_t second, int half) {
  return __builtin_amdgcn_perm(second, first, half == 0 ? 0x05040100 : 0x07060302);
}

// Tells the compiler that the whole wave holds this value, so that it lives in a scalar register.
template <typename Word>
FERRY_DEVICE Word uniform(Word value) {
  return __builtin_amdgcn_readfirstlane(value);
}

// The compiler of ROCm 6.3 has no builtin for this intrinsic.
__device__ Piece raw_buffer_load(Vector<uint32_t, 4> descriptor, uint32_t offset,
                                 uint32_t scalar_offset,
                                 uint32_t policy) __asm("llvm.amdgcn.raw.buffer.load.v4i32");

// No window is this long, so an offset from here on is outside it.
inline constexpr uint32_t kOutside = 1U << 31;

// The piece at byte `offset` of a window, which must be the same for the whole wave. Past the
// window's end the hardware touches no memory and gives zeros. It never uses the scalar cache.
FERRY_DEVICE Piece load_in_window(uintptr_t window, uint32_t window_bytes, uint32_t offset) {
  constexpr uint32_t kRawWords = 4 << 15;  // DATA_FORMAT: 32 bits
  const Vector<uint32_t, 4> descriptor = {uniform(static_cast<uint32_t>(window)),
                                          uniform(static_cast<uint32_t>(window >> 32)) & 0xFFFF,
                                          uniform(window_bytes), kRawWords};
  return raw_buffer_load(descriptor, offset, 0, 0);
}

// 2-byte elements from `first` on of a row at any address, with zeros from `end` on, at least 1.
// It loads the row's last element in place of those, since without branches the loads overlap.
FERRY_DEVICE Piece load_elements(const void* address, int first, int end) {
  const auto* row = static_cast<const uint16_t*>(address);
  Vector<uint16_t, kPiece> elements;
#pragma unroll
  for (int i = 0; i < kPiece; ++i) {
    const uint16_t element = row[static_cast<uint32_t>(lesser(first + i, end - 1))];
    elements[i] = first + i < end ? element : 0;
  }
  return __builtin_bit_cast(Piece, elements);
}

// The thread's index, as a value that the compiler must take to be new. Otherwise it computes every
// phase's addresses once, ahead of the tile loop, and has no registers left for the main loop.
FERRY_DEVICE int fresh_thread_index() {
  uint32_t thread = __builtin_amdgcn_workitem_id_x();
  asm volatile("" : "+v"(thread));
  return static_cast<int>(thread % kGemmThreads);
}

// Keeps sums in the accumulator registers. Left alone, the compiler carries them between loops in
// the vector registers, and spills those.
FERRY_DEVICE void pin_to_accumulators(Sums& sums) { asm volatile("" : "+a"(sums)); }

// The compiler moves no instruction across this.
FERRY_DEVICE void pin_schedule() { __builtin_amdgcn_sched_barrier(0); }

}  // namespace ferry::rocm
