#include "tools/common/quantise.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <random>

#include "kernels/common/fp8.hpp"
#include "kernels/common/scales.hpp"

namespace ferry {

MatrixScales scales_for(int64_t rows, int64_t columns, ferry_scaling scaling,
                        int64_t block_height) {
  MatrixScales scales{scaling, scaling == FERRY_SCALING_TENSOR ? rows : 1, columns};
  if (scaling == FERRY_SCALING_BLOCKS) scales = {scaling, block_height, kScaleBlock};
  scales.across = ceil_div(columns, scales.width);
  scales.values.assign(ceil_div(rows, scales.height) * scales.across, 1);
  return scales;
}

Matrix random_fp8(ferry_dtype dtype, int64_t rows, int64_t columns, MatrixScales scales,
                  uint64_t seed) {
  const Fp8Format format = Fp8Format::of(dtype);
  // Uniform in (-1, 1), times the largest value.
  std::array<char, 1 << 12> levels{};
  for (size_t i = 0; i < levels.size(); ++i) {
    const float share = (2 * static_cast<float>(i) + 1) / levels.size() - 1;
    levels[i] = static_cast<char>(to_fp8(format, share * format.largest_value()));
  }
  std::mt19937_64 generator(seed);
  Matrix matrix = Matrix::zeros(dtype, rows, columns);
  char* const bytes = matrix.values.at(0);
  uint64_t draws = 0;
  for (int64_t i = 0; i < rows * columns; ++i) {
    draws = i % 5 == 0 ? generator() : draws / levels.size();
    bytes[i] = levels[draws % levels.size()];
  }
  for (float& scale : scales.values) {
    scale = std::exp2(static_cast<float>(generator() % 1024) / 256 - 3) / format.largest_value();
  }
  matrix.scales = std::move(scales);
  return matrix;
}

Matrix quantise(const Matrix& wide, ferry_dtype dtype, MatrixScales scales) {
  const Fp8Format format = Fp8Format::of(dtype);
  const auto for_each_element = [&](auto visit) {
    for (int64_t row = 0; row < wide.rows; ++row) {
      for (int64_t column = 0; column < wide.columns; ++column) {
        const int64_t at = row * wide.columns + column;
        visit(at, wide.values.get(at), scales.values[scales.index(row, column)]);
      }
    }
  };
  std::ranges::fill(scales.values, 0);
  for_each_element([](int64_t /*at*/, float value, float& largest) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  });
  for (float& scale : scales.values) scale = std::max(scale / format.largest_value(), FLT_MIN);
  Matrix matrix = Matrix::zeros(dtype, wide.rows, wide.columns);
  // An infinity would else pass for the largest finite value.
  for_each_element([&](int64_t at, float value, float scale) {
    matrix.values.set(at, std::isfinite(value) ? value / scale : NAN);
  });
  matrix.scales = std::move(scales);
  return matrix;
}

void make_fnuz(Matrix& matrix) {
  Elements values(FERRY_E4M3FNUZ, matrix.values.size());
  for (int64_t i = 0; i < values.size(); ++i) values.set(i, matrix.values.get(i) / 2);
  matrix.values = std::move(values);
  for (float& scale : matrix.scales.values) scale *= 2;
}

}  // namespace ferry
