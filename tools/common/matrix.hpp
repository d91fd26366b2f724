// Whole matrices in host memory, and the blocks of them that ranks hold.
#pragma once

#include <vector>

#include "tools/common/elements.hpp"
#include "tools/common/reference.hpp"
#include "tools/common/shape.hpp"

namespace ferry {

// Of an FP8 matrix. Each covers `height` x `width` of its elements.
struct MatrixScales {
  ferry_scaling scaling = FERRY_SCALING_TENSOR;
  int64_t height = 1, width = 1;
  int64_t across = 0;  // in a row of `values`
  std::vector<float> values;

  int64_t index(int64_t row, int64_t column) const {
    return row / height * across + column / width;
  }
  // Those of a block of the matrix, with no gaps.
  std::vector<float> cut(const ferry_block& block) const;
};

// Dense and row-major.
struct Matrix {
  int64_t rows = 0;
  int64_t columns = 0;
  Elements values;
  MatrixScales scales;

  static Matrix zeros(ferry_dtype dtype, int64_t rows, int64_t columns) {
    return {rows, columns, {dtype, rows * columns}};
  }
  static Matrix random(ferry_dtype dtype, int64_t rows, int64_t columns, uint64_t seed) {
    return {rows, columns, Elements::random(dtype, rows * columns, seed)};
  }

  char* at(int64_t row, int64_t column) { return values.at(row * columns + column); }
  const char* at(int64_t row, int64_t column) const { return values.at(row * columns + column); }

  // Outside the matrix, the block's rows are `pitch` elements apart.
  Elements cut(const ferry_block& block, int64_t pitch) const;
  void paste(const ferry_block& block, const char* from, int64_t pitch);
};

// Checks that `c` holds this block of the shape's result, from its row `first_row` on. SwiGLU
// needs `up`.
Verdict check_block(const Shape& shape, const Matrix& a, const Matrix& b, const ferry_block& block,
                    const Elements& c, int64_t ldc, int64_t budget = kExactBudget,
                    int64_t first_row = 0, const Matrix& up = {});

}  // namespace ferry
