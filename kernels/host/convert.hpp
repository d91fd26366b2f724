// Rows of floats to and from fp32, with AVX2 and F16C where the processor has them.
#pragma once

#include <ferry/ferry.h>

#include <cstdint>

#include "kernels/common/scales.hpp"
#include "kernels/common/schedule.hpp"

namespace ferry::host {

void widen(ferry_dtype dtype, const void* from, float* to, int64_t count);

// Some of a row of a GEMM's operand. The last four fields count only if it is FP8.
struct ScaledRow {
  ferry_dtype dtype;
  const void* from;
  Scales scales;
  ScaleSpan span;
  int64_t number;                      // among the rows of scales
  const Schedule* schedule = nullptr;  // for ScaleSpan::kOwner

  static int64_t number_in_b(ScaleSpan span, int64_t row) {
    return span == ScaleSpan::kBlock ? row / kScaleBlock : row;
  }
};

// As widen(), for elements from column `k` on. Each of FP8 is multiplied by its scale.
void widen_scaled(const ScaledRow& row, int32_t k, float* to, int32_t count);

// Rounds to nearest, ties to even. A NaN stays a NaN.
void narrow(ferry_dtype dtype, const float* from, void* to, int64_t count);

}  // namespace ferry::host
