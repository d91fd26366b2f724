// The random scales of one FP8 operand. On the device each is NaN until it is uploaded.
#pragma once

#include <cmath>
#include <random>

#include "kernels/common/scales.hpp"
#include "tests/kernels/cuda/device_memory.hpp"

namespace ferry::cuda {

class RigScales {
 public:
  // With one row, all rows have the same. If `transposed`, the rows' scales are contiguous.
  RigScales(int rows, int spans, bool transposed, std::mt19937& random)
      : rows_(rows),
        spans_(spans),
        device_(transposed ? spans : rows, transposed ? rows : spans, {1, 1}, sizeof(float)),
        host_(pinned<float>(device_.size)),
        row_stride_(rows == 1    ? 0
                    : transposed ? 1
                                 : static_cast<int32_t>(device_.ld)),
        span_stride_(transposed ? static_cast<int32_t>(device_.ld) : 1),
        transposed_(transposed) {
    std::uniform_real_distribution<float> exponents(-6, 1);
    std::generate_n(host_.get(), device_.size, [&] { return std::exp2(exponents(random)); });
  }

  Scales on_device() const {
    return {reinterpret_cast<const float*>(device_.at(0, 0)), row_stride_, span_stride_};
  }
  const float& at(int row, int span) const {
    return *Scales{host_.get(), row_stride_, span_stride_}.at(row, span);
  }

  // Enqueues the copy of these rows' and spans' scales.
  void upload(int row, int row_end, int span, int span_end, cudaStream_t stream) const {
    const size_t rows = rows_ == 1 ? 1 : row_end - row, spans = span_end - span;
    const size_t pitch = device_.ld * sizeof(float);
    must(cudaMemcpy2DAsync(const_cast<float*>(on_device().at(row, span)), pitch, &at(row, span),
                           pitch, (transposed_ ? rows : spans) * sizeof(float),
                           transposed_ ? spans : rows, cudaMemcpyDefault, stream));
  }
  void upload(cudaStream_t stream) const { upload(0, rows_, 0, spans_, stream); }

 private:
  int rows_, spans_;
  Matrix device_;
  Owned<float> host_;  // laid out alike
  int32_t row_stride_, span_stride_;
  bool transposed_;
};

}  // namespace ferry::cuda
