// cuBLAS's GEMM, on one stream.
#pragma once

#include <cublas_v2.h>
#include <ferry/ferry.h>

#include "bench/cuda/runtime.hpp"

namespace ferry::bench {

inline constexpr size_t kCublasWorkspace = 32 << 20;  // what cuBLAS recommends for Hopper

void check_cublas(cublasStatus_t status);

class Cublas {
 public:
  explicit Cublas(const Stream& stream);

  void set_math(cublasMath_t mode) const;
  // C [m, n] = A [m, k] x B [n, k]^T, all dense. Run a shape once before capturing it.
  void multiply(ferry_dtype dtype, int64_t m, int64_t n, int64_t k, const uint16_t* a,
                const uint16_t* b, uint16_t* c) const {
    multiply(dtype, m, n, k, a, b, c, {k, k, n});
  }

  struct Strides {
    int64_t a, b, c;
  };
  // The same with these leading dimensions. If it `adds`, the product is added to C.
  void multiply(ferry_dtype dtype, int64_t m, int64_t n, int64_t k, const uint16_t* a,
                const uint16_t* b, uint16_t* c, Strides ld, bool adds = false) const;

 private:
  DeviceArray<std::byte> workspace_;
  std::shared_ptr<cublasContext> handle_;
};

}  // namespace ferry::bench
