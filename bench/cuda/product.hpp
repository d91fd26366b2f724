// Rank 0's whole product in device memory: random operands, and what C must be for each version of
// A.
#pragma once

#include "bench/cuda/cublas.hpp"
#include "bench/cuda/data.hpp"
#include "bench/cuda/fp8.hpp"
#include "bench/cuda/passive_gemm.hpp"

namespace ferry::bench {

// What outlasts a product.
struct CudaHandles {
  Stream stream;
  Cublas cublas{stream};
  Fp8Cublas fp8_cublas{stream};
  Comparer comparer{stream};
};

// How often a result may have been rounded, as the units in the last place that it may be off by.
// By default cuBLAS may round its partial sums, which Ferry may not.
enum class Sums { kExact = 1, kOfRanks = 2, kFp8 = 4, kRounded = 8, kFastFp8 = 16 };

// For a product whose sums are `k` long.
Tolerance tolerance_for(ferry_dtype dtype, int64_t k, Sums sums);
Tolerance tolerance_for(const Case& shape, Sums sums);

// The precision that gives the expected results of a case.
inline Precision reference_for(Precision precision) {
  return precision == Precision::kFp8Fast ? Precision::kFp8Rows : precision;
}

class Product {
 public:
  Product(const CudaHandles& cuda, Case shape, int versions);

  const Case& shape() const { return shape_; }
  size_t a_elements() const { return m_ * k_; }
  size_t c_elements() const { return m_ * n_; }
  const uint16_t* a(int version) const { return a_[version].get(); }
  const uint16_t* expected(int version) const { return expected_[version].get(); }
  const uint16_t* b() const { return b_.get(); }

  // Enqueues cuBLAS's product of `rows` rows with B. In FP8 they are all rows or a rank's part,
  // and get the scales that this version has from this row on.
  void multiply(const uint16_t* a, int64_t rows, uint16_t* c, int version = 0,
                int64_t row = 0) const;
  // Gives the call its types and scales, if they are FP8's.
  void apply(ferry_gemm_args& call, const PassiveGemm& gemm, int version) const;
  // Enqueues copies to each rank's heap of what rank 0 reads there, as if A had only `m` rows.
  void scatter(const PassiveGemm& gemm, int version, int64_t m) const;
  // Throws unless these are the first rows of C. Waits for the stream.
  void verify(const std::string& source, const uint16_t* c, int64_t rows, int version,
              Sums sums = Sums::kExact) const;

 private:
  const CudaHandles& cuda_;
  Case shape_;
  int64_t m_, n_, k_;  // of the product
  DeviceArray<uint16_t> b_;
  std::vector<DeviceArray<uint16_t>> a_, expected_;
  std::optional<Fp8Scales> scales_;
};

}  // namespace ferry::bench
