// Rows of floats to and from fp32, with AVX2 and F16C where the processor has them.
#pragma once

#include <ferry/ferry.h>

#include <cstdint>

namespace ferry::host {

void widen(ferry_dtype dtype, const void* from, float* to, int64_t count);

// Rounds to nearest, ties to even. A NaN stays a NaN.
void narrow(ferry_dtype dtype, const float* from, void* to, int64_t count);

}  // namespace ferry::host
