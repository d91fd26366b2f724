// Makes FP8 matrices with their scales.
#pragma once

#include "tools/common/matrix.hpp"

namespace ferry {

// Scales that are all 1, for a matrix of this size whose blocks would be `block_height` rows high.
MatrixScales scales_for(int64_t rows, int64_t columns, ferry_scaling scaling, int64_t block_height);

// The bits are random, and so are the scales, of which the largest is 16 times the least. The
// values stay under 2 in size.
Matrix random_fp8(ferry_dtype dtype, int64_t rows, int64_t columns, MatrixScales scales,
                  uint64_t seed);

// Each scale becomes the largest finite size that it covers, over the type's largest value.
Matrix quantise(const Matrix& wide, ferry_dtype dtype, MatrixScales scales);

// Turns e4m3fn into e4m3fnuz. No value changes: the same bits mean half as much, so the scales
// double.
void make_fnuz(Matrix& matrix);

}  // namespace ferry
