#pragma once

#include "tools/common/elements.hpp"

namespace ferry::cli {

// Whole, dense and row-major.
struct Matrix {
  int64_t rows = 0;
  int64_t columns = 0;
  Elements values;

  static Matrix zeros(ferry_dtype dtype, int64_t rows, int64_t columns) {
    return {rows, columns, {dtype, rows * columns}};
  }

  char* at(int64_t row, int64_t column) { return values.at(row * columns + column); }
  const char* at(int64_t row, int64_t column) const { return values.at(row * columns + column); }
};

}  // namespace ferry::cli
