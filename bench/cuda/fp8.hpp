// The scales of a case with FP8 operands, and cuBLASLt's product with them.
#pragma once

#include <cublasLt.h>

#include "bench/cuda/runtime.hpp"
#include "bench/harness/case.hpp"

namespace ferry::bench {

// Random scales for rank 0's whole product, laid out as cuBLAS wants them: A's are transposed.
class Fp8Scales {
 public:
  // Each version has other scales for A. The case is skipped if cuBLAS cannot take it.
  Fp8Scales(const Stream& stream, Case shape, int versions);

  // For all rows of A, or for one rank's part of them.
  const float* of_a(int version, int64_t row, int64_t rows) const;
  const float* of_b() const { return b_.get(); }

  // Enqueues a copy of the scales of a rank's part of A. Every rank's have rank 0's strides.
  void copy_shard(float* to, int version, int rank) const;
  // Makes it a call with FP8 operands. A's scales are those of all rows, unless a copy of rank 0's
  // `shard` is given.
  void apply(ferry_gemm_args& call, int version, const float* shard = nullptr) const;

 private:
  void copy_rows(float* to, int64_t stride, int version, const ferry_block& part) const;

  const Stream& stream_;
  Case shape_;
  int64_t blocks_ = 1;  // along K
  DeviceArray<float> b_{nullptr, cudaFree};
  std::vector<DeviceArray<float>> whole_, by_rank_;  // by version
};

class Fp8Cublas {
 public:
  explicit Fp8Cublas(const Stream& stream);

  // C [m, n] = A [m, k] x B [n, k]^T, all dense. Run a shape once before capturing it.
  struct Operand {
    const void* values;
    const float* scales;
    int64_t rows;
  };
  void multiply(Precision precision, const Operand& a, const Operand& b, int64_t k,
                uint16_t* c) const;

 private:
  const Stream& stream_;
  DeviceArray<std::byte> workspace_;
  std::shared_ptr<cublasLtContext> handle_;
};

}  // namespace ferry::bench
