#include "tools/common/matrix.hpp"

#include <cstring>

namespace ferry {

Elements Matrix::cut(const ferry_block& block, int64_t pitch) const {
  Elements part(values.dtype(), block.rows * pitch);
  const int64_t width = Elements::width_of(values.dtype());
  for (int64_t row = 0; row < block.rows; ++row) {
    std::memcpy(part.at(row * pitch), at(block.row + row, block.column), block.columns * width);
  }
  return part;
}

void Matrix::paste(const ferry_block& block, const char* from, int64_t pitch) {
  const int64_t width = Elements::width_of(values.dtype());
  for (int64_t row = 0; row < block.rows; ++row) {
    std::memcpy(at(block.row + row, block.column), from + row * pitch * width,
                block.columns * width);
  }
}

Verdict check_block(const Shape& shape, const Matrix& a, const Matrix& b, const ferry_block& block,
                    const Elements& c, int64_t ldc, int64_t budget, int64_t first_row,
                    const Matrix& up) {
  std::vector<int64_t> k_counts(shape.sums() && shape.ranks > 1 ? shape.ranks : 0);
  for (int rank = 0; rank < std::ssize(k_counts); ++rank) {
    k_counts[rank] = shape.blocks(rank).product_k;
  }
  const bool nk = shape.b_layout == FERRY_LAYOUT_NK;
  return check_product({.dtype = shape.dtype,
                        .b_layout = shape.b_layout,
                        .m = block.rows,
                        .n = block.columns,
                        .k = shape.k,
                        .a = a.values.halves(block.row * shape.k),
                        .b = b.values.halves(block.column * (nk ? shape.k : 1)),
                        .ldb = b.columns,
                        .c = c.halves(),
                        .ldc = ldc,
                        .k_counts = k_counts,
                        .first_row = first_row,
                        .up = shape.swiglu ? up.values.halves(block.column * shape.k) : nullptr},
                       budget);
}

}  // namespace ferry
