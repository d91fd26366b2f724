// The fp32 scales of an FP8 operand, as a kernel reads them. An element's value is its bits' value
// times its scale.
//
// Scales that change along K multiply the sum of each span of K over which they hold. The others
// multiply the whole sum, before the epilogue.
#pragma once

#include "ferry/detail/portable.hpp"

namespace ferry {

inline constexpr int32_t kScaleBlock = 128;  // columns of a block, and rows of one of B

// Where the next scale of a row starts.
enum class ScaleSpan : int32_t {
  kWholeRow,
  kBlock,
  kOwner,  // at each of Schedule::edges: the ranks' columns of a gathered A have their own scales
};

// How a kernel's main loop sums FP8 products.
enum Fp8Loop : int32_t {
  kFullSums,      // into fp32
  kFastSums,      // as the matrix unit is quickest
  kScaledAlongK,  // into fp32, each span times its scales
};
inline constexpr int kFp8Loops = 3;

FERRY_HD constexpr Fp8Loop fp8_loop_for(ScaleSpan a, ScaleSpan b, bool fast_accumulation) {
  if (a != ScaleSpan::kWholeRow || b != ScaleSpan::kWholeRow) return kScaledAlongK;
  return fast_accumulation ? kFastSums : kFullSums;
}

struct Scales {
  const float* data;  // null unless the operand is FP8
  // In elements. A row stride of 0 gives all rows the same scales. With B in blocks, kScaleBlock of
  // its rows count as one.
  int32_t row_stride, span_stride;

  FERRY_HD const float* at(int64_t row, int32_t span = 0) const {
    return data + row * row_stride + int64_t{span} * span_stride;
  }
};

}  // namespace ferry
