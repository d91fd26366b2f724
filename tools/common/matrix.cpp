#include "tools/common/matrix.hpp"

#include <algorithm>
#include <cstring>

namespace ferry {
namespace {

// Its values times their scales, from row `first` on.
ProductClaim::Rows dequantised(const Matrix& matrix, int64_t first) {
  std::array<float, 256> values{};
  for (size_t bits = 0; bits < values.size(); ++bits) {
    const auto byte = static_cast<char>(bits);
    values[bits] = read_element(matrix.values.dtype(), &byte);
  }
  return [&matrix, first, values](int64_t row, double* to) {
    const MatrixScales& scales = matrix.scales;
    const auto* bytes = reinterpret_cast<const uint8_t*>(matrix.at(first + row, 0));
    for (int64_t begin = 0; begin < matrix.columns; begin += scales.width) {
      const double scale = scales.values[scales.index(first + row, begin)];
      const int64_t end = std::min(begin + scales.width, matrix.columns);
      for (int64_t x = begin; x < end; ++x) to[x] = scale * values[bytes[x]];
    }
  };
}

}  // namespace

std::vector<float> MatrixScales::cut(const ferry_block& block) const {
  std::vector<float> part;
  if (area(block) == 0 || values.empty()) return part;
  for (int64_t row = 0; row < block.rows; row += height) {
    for (int64_t column = 0; column < block.columns; column += width) {
      part.push_back(values[index(block.row + row, block.column + column)]);
    }
  }
  return part;
}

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
  ProductClaim claim{.dtype = shape.dtype,
                     .b_layout = shape.b_layout,
                     .m = block.rows,
                     .n = block.columns,
                     .k = shape.k,
                     .ldb = b.columns,
                     .c = c.halves(),
                     .ldc = ldc,
                     .k_counts = k_counts,
                     .first_row = first_row};
  if (shape.fp8) {
    claim.a_rows = dequantised(a, block.row);
    claim.b_rows = dequantised(b, block.column);
    if (shape.swiglu) claim.up_rows = dequantised(up, block.column);
    claim.fast_accumulation = shape.fp8->fast_accumulation;
  } else {
    claim.a = a.values.halves(block.row * shape.k);
    claim.b = b.values.halves(block.column * (nk ? shape.k : 1));
    if (shape.swiglu) claim.up = up.values.halves(block.column * shape.k);
  }
  return check_product(claim, budget);
}

}  // namespace ferry
