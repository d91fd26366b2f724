// wgmma: a warpgroup multiplies 64 rows of A by N of B, 32 bytes deep and both in shared memory,
// into registers.
//
// Of the 64 x N sums, warp w holds rows 16w to 16w + 15. Lane l's sums[4j + i] is at row
// l / 4 + 8 * (i / 2) of those, and column 8j + 2 * (l % 4) + i % 2.
#pragma once

#include "kernels/cuda/ptx.cuh"

namespace ferry::cuda::wgmma {

// Describes an operand made of 128-byte rows, swizzled in groups of eight. Where the rows run along
// N, and so hold only 64 columns, `panel_bytes` is the distance to the next 64.
FERRY_DEVICE uint64_t describe(uint32_t address, uint32_t panel_bytes = 16) {
  constexpr uint64_t kGroupStride = uint64_t{8 * 128 / 16} << 32;
  constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
  return kSwizzle128 | kGroupStride | (panel_bytes / 16 << 16 | (address & 0x3FFFF) / 16);
}

// The same operand, `bytes` further on.
FERRY_DEVICE uint64_t advance(uint64_t operand, uint32_t bytes) {
  return (operand & ~uint64_t{UINT32_MAX}) | (static_cast<uint32_t>(operand) + bytes / 16);
}

// The same operand, whose address the compiler does not know.
FERRY_DEVICE uint64_t opaque(uint64_t operand) {
  return (operand & ~uint64_t{UINT32_MAX}) | __shfl_sync(~0U, static_cast<uint32_t>(operand), 0);
}

FERRY_DEVICE void begin_batch() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
FERRY_DEVICE void end_batch() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Returns once no more than kInFlight batches are unfinished.
template <int kInFlight>
FERRY_DEVICE void wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kInFlight) : "memory");
}

// Keeps the compiler from moving a use of the sums to before a wait().
template <int kCount>
FERRY_DEVICE void pin(float (&sums)[kCount]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

// The instruction names each of its N / 2 registers, so every N needs its own text.
// clang-format off
#define FERRY_FOUR(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define FERRY_EIGHT(i) FERRY_FOUR(i), FERRY_FOUR((i) + 4)
#define FERRY_TEXT_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define FERRY_TEXT_32 FERRY_TEXT_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define FERRY_TEXT_48 FERRY_TEXT_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define FERRY_TEXT_64 FERRY_TEXT_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define FERRY_TEXT_80 FERRY_TEXT_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define FERRY_TEXT_96 FERRY_TEXT_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define FERRY_TEXT_112 FERRY_TEXT_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define FERRY_TEXT_128 FERRY_TEXT_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define FERRY_TEXT_144 FERRY_TEXT_128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define FERRY_TEXT_160 FERRY_TEXT_144 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define FERRY_TEXT_176 FERRY_TEXT_160 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define FERRY_TEXT_192 FERRY_TEXT_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define FERRY_TEXT_208 FERRY_TEXT_192 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define FERRY_TEXT_224 FERRY_TEXT_208 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define FERRY_TEXT_240 FERRY_TEXT_224 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define FERRY_TEXT_256 FERRY_TEXT_240 ", %120, %121, %122, %123, %124, %125, %126, %127"
#define FERRY_SUMS_16 FERRY_EIGHT(0)
#define FERRY_SUMS_32 FERRY_SUMS_16, FERRY_EIGHT(8)
#define FERRY_SUMS_48 FERRY_SUMS_32, FERRY_EIGHT(16)
#define FERRY_SUMS_64 FERRY_SUMS_48, FERRY_EIGHT(24)
#define FERRY_SUMS_80 FERRY_SUMS_64, FERRY_EIGHT(32)
#define FERRY_SUMS_96 FERRY_SUMS_80, FERRY_EIGHT(40)
#define FERRY_SUMS_112 FERRY_SUMS_96, FERRY_EIGHT(48)
#define FERRY_SUMS_128 FERRY_SUMS_112, FERRY_EIGHT(56)
#define FERRY_SUMS_144 FERRY_SUMS_128, FERRY_EIGHT(64)
#define FERRY_SUMS_160 FERRY_SUMS_144, FERRY_EIGHT(72)
#define FERRY_SUMS_176 FERRY_SUMS_160, FERRY_EIGHT(80)
#define FERRY_SUMS_192 FERRY_SUMS_176, FERRY_EIGHT(88)
#define FERRY_SUMS_208 FERRY_SUMS_192, FERRY_EIGHT(96)
#define FERRY_SUMS_224 FERRY_SUMS_208, FERRY_EIGHT(104)
#define FERRY_SUMS_240 FERRY_SUMS_224, FERRY_EIGHT(112)
#define FERRY_SUMS_256 FERRY_SUMS_240, FERRY_EIGHT(120)

#define FERRY_WGMMA(n, kind, ending, operands, add_operand)                                  \
  asm volatile("{ .reg .pred add; setp.ne.u32 add, " add_operand ", 0;\n"                    \
               "wgmma.mma_async.sync.aligned.m64n" #n kind " {" FERRY_TEXT_##n "}, " operands \
               ", add, 1, 1" ending "; }"                                                    \
               : FERRY_SUMS_##n                                                              \
               : "l"(a), "l"(b), "r"(uint32_t{add}), "n"(int{kRowsAlongN}))

// multiply(sums, a, b, add) starts sums = a x b, or sums += a x b. Only FP8 types may differ, and
// their rows run along K.
#define FERRY_DEFINE_MULTIPLY(n, operands, add_operand, transpose_operand)                   \
  template <ferry_dtype kA, ferry_dtype kB, bool kRowsAlongN>                                \
  FERRY_DEVICE void multiply(float (&sums)[(n) / 2], uint64_t a, uint64_t b, bool add) {     \
    static_assert(is_fp8(kA) ? !kRowsAlongN : kA == kB);                                     \
    if constexpr (kA == FERRY_F16) {                                                         \
      FERRY_WGMMA(n, "k16.f32.f16.f16", ", 0, " transpose_operand, operands, add_operand);   \
    } else if constexpr (kA == FERRY_BF16) {                                                 \
      FERRY_WGMMA(n, "k16.f32.bf16.bf16", ", 0, " transpose_operand, operands, add_operand); \
    } else if constexpr (kA == FERRY_E4M3FN && kB == FERRY_E4M3FN) {                         \
      FERRY_WGMMA(n, "k32.f32.e4m3.e4m3", "", operands, add_operand);                        \
    } else if constexpr (kA == FERRY_E4M3FN && kB == FERRY_E5M2) {                           \
      FERRY_WGMMA(n, "k32.f32.e4m3.e5m2", "", operands, add_operand);                        \
    } else if constexpr (kA == FERRY_E5M2 && kB == FERRY_E4M3FN) {                           \
      FERRY_WGMMA(n, "k32.f32.e5m2.e4m3", "", operands, add_operand);                        \
    } else {                                                                                 \
      static_assert(kA == FERRY_E5M2 && kB == FERRY_E5M2);                                   \
      FERRY_WGMMA(n, "k32.f32.e5m2.e5m2", "", operands, add_operand);                        \
    }                                                                                        \
  }
// clang-format on

FERRY_DEFINE_MULTIPLY(32, "%16, %17", "%18", "%19")
FERRY_DEFINE_MULTIPLY(64, "%32, %33", "%34", "%35")
FERRY_DEFINE_MULTIPLY(80, "%40, %41", "%42", "%43")
FERRY_DEFINE_MULTIPLY(96, "%48, %49", "%50", "%51")
FERRY_DEFINE_MULTIPLY(112, "%56, %57", "%58", "%59")
FERRY_DEFINE_MULTIPLY(128, "%64, %65", "%66", "%67")
FERRY_DEFINE_MULTIPLY(144, "%72, %73", "%74", "%75")
FERRY_DEFINE_MULTIPLY(160, "%80, %81", "%82", "%83")
FERRY_DEFINE_MULTIPLY(176, "%88, %89", "%90", "%91")
FERRY_DEFINE_MULTIPLY(192, "%96, %97", "%98", "%99")
FERRY_DEFINE_MULTIPLY(208, "%104, %105", "%106", "%107")
FERRY_DEFINE_MULTIPLY(224, "%112, %113", "%114", "%115")
FERRY_DEFINE_MULTIPLY(240, "%120, %121", "%122", "%123")
FERRY_DEFINE_MULTIPLY(256, "%128, %129", "%130", "%131")

}  // namespace ferry::cuda::wgmma
