// The instructions that the GEMM is built from, and all that differs between its targets.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>
#include <type_traits>
#include <utility>

#include "kernels/common/gpu/convert.hpp"
#include "kernels/rocm/gemm/tiles.hpp"

#if defined(__HIP_DEVICE_COMPILE__) && \
    !(defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__))
#error "Ferry's GEMM supports gfx90a, gfx942 and gfx950; check CMAKE_HIP_ARCHITECTURES"
#endif

namespace ferry::rocm {

template <typename T, int Size>
using Vector = T __attribute__((ext_vector_type(Size)));
using Piece = Vector<uint32_t, 4>;
using Line = Vector<uint32_t, 8>;  // a lane's pieces of both halves of a step
using Sums = Vector<float, 4>;

#if defined(__gfx950__)
inline constexpr int kLdsBytes = 160 * 1024, kGemmThreads = kDirectThreads;
inline constexpr int kMfmasPerPiece = 1;
#else
inline constexpr int kLdsBytes = 64 * 1024, kGemmThreads = kStagingThreads;
inline constexpr int kMfmasPerPiece = 2;
#endif

// Those that it multiplies, if kHasFp8.
#if defined(__gfx950__)
inline constexpr auto kFp8Types = kGfx950Fp8;
#else
inline constexpr auto kFp8Types = kGfx942Fp8;
#endif
#if defined(__gfx942__) || defined(__gfx950__)
inline constexpr bool kHasFp8 = true;
#else
inline constexpr bool kHasFp8 = false;
#endif

// How many other instructions a wave can issue in the time of an MFMA: of one on pieces, and of one
// of the kMfmasPerLine that multiply a step of FP8.
inline constexpr int kRoomBesidePiece = 3;
#if defined(__gfx950__)
inline constexpr int kMfmasPerLine = 1, kRoomBesideLine = 7;
#else
inline constexpr int kMfmasPerLine = 2 * kMfmasPerPiece, kRoomBesideLine = kRoomBesidePiece;
#endif

// Multiplies one of the kMfmasPerPiece parts of two fragments. Lane l gets line l % 16 of `a` times
// lines l / 16 * 4 + (0..3) of `b`.
template <ferry_dtype Type>
FERRY_DEVICE Sums multiply_add(Piece a, Piece b, Sums sums, [[maybe_unused]] int part) {
#if defined(__gfx950__)
  if constexpr (Type == FERRY_BF16) {
    using Operand = Vector<__bf16, 8>;
    return __builtin_amdgcn_mfma_f32_16x16x32_bf16(__builtin_bit_cast(Operand, b),
                                                   __builtin_bit_cast(Operand, a), sums, 0, 0, 0);
  } else {
    static_assert(Type == FERRY_F16);
    using Operand = Vector<_Float16, 8>;
    return __builtin_amdgcn_mfma_f32_16x16x32_f16(__builtin_bit_cast(Operand, b),
                                                  __builtin_bit_cast(Operand, a), sums, 0, 0, 0);
  }
#else
  // Half of each piece at a time. That reorders K, but in the same way for both operands.
  if constexpr (Type == FERRY_BF16) {
    const auto x = __builtin_bit_cast(Vector<int16_t, 8>, b);
    const auto y = __builtin_bit_cast(Vector<int16_t, 8>, a);
    return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(part == 0 ? x.lo : x.hi,
                                                     part == 0 ? y.lo : y.hi, sums, 0, 0, 0);
  } else if constexpr (Type == FERRY_E4M3FNUZ) {
    const auto x = __builtin_bit_cast(Vector<int64_t, 2>, b);
    const auto y = __builtin_bit_cast(Vector<int64_t, 2>, a);
    return __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(x[part], y[part], sums, 0, 0, 0);
  } else {
    const auto x = __builtin_bit_cast(Vector<_Float16, 8>, b);
    const auto y = __builtin_bit_cast(Vector<_Float16, 8>, a);
    return __builtin_amdgcn_mfma_f32_16x16x16f16(part == 0 ? x.lo : x.hi, part == 0 ? y.lo : y.hi,
                                                 sums, 0, 0, 0);
  }
#endif
}

// Likewise, one of the kMfmasPerLine parts of a whole step of FP8.
template <ferry_dtype TypeA, ferry_dtype TypeB>
FERRY_DEVICE Sums multiply_lines(Line a, Line b, Sums sums, [[maybe_unused]] int part) {
#if defined(__gfx950__)
  // With constant zeros for its scales, this is the instruction that takes none.
  using Operand = Vector<int32_t, 8>;
  return __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
      __builtin_bit_cast(Operand, b), __builtin_bit_cast(Operand, a), sums,
      TypeB == FERRY_E5M2 ? 1 : 0, TypeA == FERRY_E5M2 ? 1 : 0, 0, 0, 0, 0);
#else
  static_assert(TypeA == TypeB);
  const bool low = part < kMfmasPerPiece;
  return multiply_add<TypeA>(low ? a.lo : a.hi, low ? b.lo : b.hi, sums, part % kMfmasPerPiece);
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

// The compiler of ROCm 6.3 has no builtins for these intrinsics.
using Window = Vector<uint32_t, 4>;
__device__ Piece raw_buffer_load(Window window, uint32_t offset, uint32_t scalar_offset,
                                 uint32_t policy) __asm("llvm.amdgcn.raw.buffer.load.v4i32");
__device__ void raw_buffer_store(Piece piece, Window window, uint32_t offset,
                                 uint32_t scalar_offset,
                                 uint32_t policy) __asm("llvm.amdgcn.raw.buffer.store.v4i32");

// No window is longer, so an offset from here on is outside it.
inline constexpr uint32_t kOutside = 1U << 31;

// Memory that a whole wave reaches by offsets. Past its end the hardware touches nothing, and loads
// give zeros. Callers do not rely on whether a scalar offset counts in that test.
FERRY_DEVICE Window window_of(const void* start, uint32_t bytes) {
  constexpr uint32_t kRawWords = 4 << 15;  // DATA_FORMAT: 32 bits
  const auto address = reinterpret_cast<uintptr_t>(start);
  return {uniform(static_cast<uint32_t>(address)),
          uniform(static_cast<uint32_t>(address >> 32)) & 0xFFFF, uniform(bytes), kRawWords};
}

// With sc0 and sc1, the bits of system scope, a store goes through the XCD's L2 cache to memory.
// gfx90a has one L2 cache for all its workgroups, and no such store.
#if defined(__gfx942__) || defined(__gfx950__)
inline constexpr uint32_t kPastTheCache = 1 | 16;
#else
inline constexpr uint32_t kPastTheCache = 0;
#endif

// Whether other XCDs and engines can read such a store once it has finished, with no release. RCCL
// relies on that on gfx942, but not on gfx950. There the release at least finds little to write.
#if defined(__gfx942__)
inline constexpr bool kFinishingPublishes = true;
#else
inline constexpr bool kFinishingPublishes = false;
#endif

// For 8 or 16 bytes. The compiler does not know that the registers are read for a little longer.
template <typename Words>
FERRY_DEVICE void store_through(void* address, Words words) {
#if defined(__gfx942__) || defined(__gfx950__)
  if constexpr (sizeof(Words) == kPieceBytes) {
    asm volatile("global_store_dwordx4 %0, %1, off sc0 sc1\ns_nop 1" ::"v"(address), "v"(words));
  } else {
    asm volatile("global_store_dwordx2 %0, %1, off sc0 sc1" ::"v"(address), "v"(words));
  }
#else
  *static_cast<Words*>(address) = words;
#endif
}

// Each lane loads a word, and the wave's land in a row at address `to` of LDS. As with
// load_to_lds(), the compiler is not told. Not for gfx90a.
FERRY_DEVICE void load_word_to_lds(uint32_t to, const void* address) {
  asm volatile("s_nop 4\nglobal_load_lds_dword %1, off" ::"{m0}"(to), "v"(address) : "memory");
}

// The next five are for gfx950 alone.

// Each lane loads a piece, and the wave's land in a row at address `to` of LDS. The compiler is not
// told, as it would then wait for all such loads before every read of LDS. Nor does it then space
// the load from what wrote its operands: one instruction after m0, and five after a vector
// instruction that wrote a scalar register, of which a main loop has none.
template <bool InMainLoop>
FERRY_DEVICE void load_to_lds(uint32_t to, Window window, uint32_t offset, uint32_t scalar_offset) {
  asm volatile("s_nop %4\nbuffer_load_dwordx4 %1, %2, %3 offen lds" ::"{m0}"(to), "v"(offset),
               "s"(window), "s"(scalar_offset), "n"(InMainLoop ? 0 : 4)
               : "memory");
}

// The same in a main loop, with `sum` = `vector` + `scalar` as the instruction after m0. The sum
// keeps its register: the compiler would not space that instruction from an MFMA that used another.
FERRY_DEVICE void load_to_lds_and_add(uint32_t to, Window window, uint32_t offset,
                                      uint32_t scalar_offset, uint32_t& sum, uint32_t vector,
                                      uint32_t scalar) {
  asm volatile("v_add_u32 %0, %6, %5\nbuffer_load_dwordx4 %2, %3, %4 offen lds"
               : "+&v"(sum)
               : "{m0}"(to), "v"(offset), "s"(window), "s"(scalar_offset), "v"(vector), "s"(scalar)
               : "memory");
}

// A barrier, before which the wave finishes its reads of LDS, and all its loads but the latest.
template <int Latest>
FERRY_DEVICE void sync_after_loads() {
  static_assert(Latest < 16);
  constexpr int kAnyExports = 7 << 4;
  asm volatile("" ::: "memory");
  __builtin_amdgcn_s_waitcnt(Latest | kAnyExports);
  __builtin_amdgcn_s_barrier();
  asm volatile("" ::: "memory");
}

// One wait for all the wave's reads of LDS but the latest, in place of one for each.
template <int Latest = 0>
FERRY_DEVICE void finish_reads() {
  constexpr int kAnyLoads = 3 << 14 | 15, kAnyExports = 7 << 4;
  __builtin_amdgcn_s_waitcnt(kAnyLoads | kAnyExports | Latest << 8);
}

FERRY_DEVICE Vector<uint32_t, 2> read_transposed([[maybe_unused]] const char* address) {
#if defined(__gfx950__)
  using Shared = __attribute__((address_space(3))) Vector<int16_t, 4>;
  return __builtin_bit_cast(Vector<uint32_t, 2>,
                            __builtin_amdgcn_ds_read_tr16_b64_v4i16((Shared*)address));
#else
  __builtin_trap();
#endif
}

// Elements from `first` on of a row at any address, with zeros from `end` on, at least 1. It loads
// the row's last element in place of those, since without branches the loads overlap.
template <int Bytes = 2>
FERRY_DEVICE Piece load_elements(const void* address, int first, int end, int64_t stride = 1) {
  using Element = std::conditional_t<Bytes == 2, uint16_t, uint8_t>;
  const auto* row = static_cast<const Element*>(address);
  Vector<Element, kPieceBytes / Bytes> elements;
#pragma unroll
  for (int i = 0; i < kPieceBytes / Bytes; ++i) {
    const Element element = row[static_cast<uint32_t>(lesser(first + i, end - 1)) * stride];
    elements[i] = first + i < end ? element : 0;
  }
  return __builtin_bit_cast(Piece, elements);
}

// A uniform value in a scalar register, which the compiler must take to be new. What follows from a
// division would otherwise stay in vector registers, which the main loop needs.
FERRY_DEVICE int32_t scalar(int32_t value) {
  value = uniform(value);
  asm volatile("" : "+s"(value));
  return value;
}

// These have a value computed by this point, and not just before its use.
FERRY_DEVICE void pin_scalar(uint32_t& value) { asm volatile("" : "+s"(value)); }
FERRY_DEVICE void pin_vector(auto& value) { asm volatile("" : "+v"(value)); }

template <typename... Words>
FERRY_DEVICE void make_scalar(Words&... words) {
  ((words = scalar(words)), ...);
}

// The thread's index, as a value that the compiler must take to be new. Otherwise it computes every
// phase's addresses once, ahead of the tile loop, and has no registers left for the main loop.
FERRY_DEVICE int fresh_thread_index() {
  uint32_t thread = __builtin_amdgcn_workitem_id_x();
  asm volatile("" : "+v"(thread));
  return static_cast<int>(thread % kGemmThreads);
}

// Keeps sums in the registers that MFMAs add to. Left alone, the compiler carries them between
// loops in the vector registers, and spills those.
FERRY_DEVICE void pin_to_accumulators(Sums& sums) { asm volatile("" : "+a"(sums)); }

template <typename Body, int... I>
FERRY_DEVICE void unrolled(Body body, std::integer_sequence<int, I...>) {
  [[clang::always_inline]] (body(I), ...);
}

// body(0) to body(Count - 1). Arrays that it indexes become registers from the start, which they do
// not in a loop that is unrolled later.
template <int Count, typename Body>
FERRY_DEVICE void unrolled(Body body) {
  if constexpr (Count > 0) unrolled(body, std::make_integer_sequence<int, Count>());
}

// The compiler moves no instruction across this.
FERRY_DEVICE void pin_schedule() { __builtin_amdgcn_sched_barrier(0); }

}  // namespace ferry::rocm
