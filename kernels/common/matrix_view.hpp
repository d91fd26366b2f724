// A kernel's operand: a row-major matrix, whose element type travels with its address.
#pragma once

#include <ferry/ferry.h>

#include <cstddef>
#include <type_traits>

#include "ferry/detail/portable.hpp"

namespace ferry {

FERRY_HD constexpr bool is_fp8(ferry_dtype dtype) { return dtype >= FERRY_E4M3FN; }

FERRY_HD constexpr int element_bytes(ferry_dtype dtype) {
  return dtype == FERRY_F32 ? 4 : dtype >= FERRY_BYTE ? 1 : 2;
}

template <typename Void>
struct BasicMatrixView {
  Void* data;  // aligned to an element and no more
  int64_t ld;  // in elements
  ferry_dtype dtype;

  FERRY_HD int64_t pitch() const { return ld * element_bytes(dtype); }
  FERRY_HD auto* at(int64_t row, int64_t column = 0) const {
    using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
    return static_cast<Byte*>(data) + (row * ld + column) * element_bytes(dtype);
  }
  FERRY_HD BasicMatrixView from(int64_t row, int64_t column) const {
    return {at(row, column), ld, dtype};
  }
  // A kernel that is compiled for one type restates it, so that sizes become constants.
  FERRY_HD BasicMatrixView as(ferry_dtype known) const { return {data, ld, known}; }
  // Whether the first `columns` of every row are whole, aligned vectors of 16 bytes.
  FERRY_HD bool has_whole_vectors(int64_t columns = 0) const {
    return (reinterpret_cast<uintptr_t>(data) | (ld | columns) * element_bytes(dtype)) % 16 == 0;
  }
};
using MatrixView = BasicMatrixView<void>;
using ConstMatrixView = BasicMatrixView<const void>;

// B from term `k` of this column of C on.
FERRY_HD ConstMatrixView view_of_b(ConstMatrixView b, ferry_layout layout, int64_t column,
                                   int64_t k) {
  return layout == FERRY_LAYOUT_NK ? b.from(column, k) : b.from(k, column);
}

}  // namespace ferry
