#include "bench/cuda/product.hpp"

#include <cmath>

namespace ferry::bench {

// An element of C is about sqrt(k) / 3 in size. Sums in another order differ by far less than 1/256
// of that, and 64 stale columns of A move it by 4.
Tolerance tolerance_for(ferry_dtype dtype, int64_t k, Sums sums) {
  const auto scale = static_cast<float>(sums);
  return {scale * (dtype == FERRY_BF16 ? 0x1p-7F : 0x1p-10F),
          scale * std::sqrt(static_cast<float>(k)) / 3 / 256};
}

// Even between promotions to fp32, the tensor cores keep only about 14 bits of FP8's sums.
Tolerance tolerance_for(const Case& shape, Sums sums) {
  const Sums least = shape.precision == Precision::kFp8Fast ? Sums::kFastFp8 : Sums::kFp8;
  return tolerance_for(shape.dtype, shape.own_k(), shape.has_fp8() ? std::max(sums, least) : sums);
}

Product::Product(const CudaHandles& cuda, Case shape, int versions)
    : cuda_(cuda),
      shape_(std::move(shape)),
      m_(shape_.own_m()),
      n_(shape_.own_n()),
      k_(shape_.own_k()),
      b_(allocate<uint16_t>(shape_.words(n_ * k_))) {
  if (shape_.has_fp8()) scales_.emplace(cuda.stream, shape_, versions);
  fill_uniform(shape_.operand_dtype(), b_.get(), n_ * k_, kVersions, cuda.stream);
  for (int version = 0; version < versions; ++version) {
    a_.push_back(allocate<uint16_t>(shape_.words(m_ * k_)));
    uint16_t* expected = expected_.emplace_back(allocate<uint16_t>(c_elements())).get();
    fill_uniform(shape_.operand_dtype(), a_.back().get(), a_elements(), version, cuda.stream);
    if (scales_) {
      cuda.fp8_cublas.multiply(reference_for(shape_.precision),
                               {a(version), scales_->of_a(version, 0, m_), m_},
                               {b(), scales_->of_b(), n_}, k_, expected);
      continue;
    }
    cuda.cublas.set_math(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    multiply(a(version), m_, expected);
    cuda.cublas.set_math(CUBLAS_DEFAULT_MATH);
  }
  cuda.stream.synchronize();
}

void Product::multiply(const uint16_t* a, int64_t rows, uint16_t* c, int version,
                       int64_t row) const {
  if (!scales_) return cuda_.cublas.multiply(shape_.dtype, rows, n_, k_, a, b(), c);
  cuda_.fp8_cublas.multiply(shape_.precision, {a, scales_->of_a(version, row, rows), rows},
                            {b(), scales_->of_b(), n_}, k_, c);
}

void Product::apply(ferry_gemm_args& call, const PassiveGemm& gemm, int version) const {
  if (scales_) scales_->apply(call, version, shape_.moves_a() ? gemm.scales(0, version) : nullptr);
}

void Product::scatter(const PassiveGemm& gemm, int version, int64_t m) const {
  const size_t element = scales_ ? 1 : 2;
  for (int rank = 0; rank < shape_.ranks; ++rank) {
    const ferry_block part = shape_.with_m(m).shared(rank);
    if (area(part) == 0) continue;
    check(cudaMemcpy2DAsync(gemm.block(rank, version), shape_.moving().columns * element,
                            a(version) + shape_.words(part.row * shape_.k + part.column),
                            shape_.k * element, part.columns * element, part.rows,
                            cudaMemcpyDefault, cuda_.stream.get()));
    if (scales_) scales_->copy_shard(gemm.scales(rank, version), version, rank);
  }
}

void Product::verify(const std::string& source, const uint16_t* c, int64_t rows, int version,
                     Sums sums) const {
  const size_t count = rows * n_;
  const uint64_t wrong = cuda_.comparer.count_wrong(shape_.dtype, c, expected_[version].get(),
                                                    count, tolerance_for(shape_, sums));
  if (wrong == 0) return;
  fail_run("wrong result: {} of {} elements from {} differ from the reference", wrong, count,
           source);
}

}  // namespace ferry::bench
