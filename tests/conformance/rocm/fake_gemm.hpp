// What the stand-ins for AMD's GEMM libraries share: a plain kernel, and a count of its launches.
#pragma once

#include <hip/hip_runtime.h>

#include <atomic>

#include "kernels/common/fp8.hpp"
#include "kernels/common/gpu/convert.hpp"

namespace ferry::rocm {

// C = alpha op(A) x B + beta C + bias, all column-major.
struct FakeOperands {
  const void *a, *b, *bias;
  void* c;
  int64_t m, n, k, lda, ldb, ldc;
  bool transposed, is_bf16;
  float alpha, beta;
  // Only for FP8. The scales are one each, or those of each row of op(A) and each column of B.
  ferry_dtype a_type, b_type;
  const float *a_scales, *b_scales;
  bool vectors;

  bool fit() const {
    return m > 0 && n > 0 && k > 0 && lda >= (transposed ? k : m) && ldb >= k && ldc >= m;
  }
};

inline constexpr int kFakeThreads = 64;

// Each stand-in names itself in `Library`, so that it has a kernel of its own.
template <typename Library, ferry_dtype kDtype>
__global__ void __launch_bounds__(kFakeThreads) fake_kernel(FakeOperands p) {
  const int64_t index = int64_t{blockIdx.x} * kFakeThreads + threadIdx.x;
  if (index >= p.m * p.n) return;
  const int64_t row = index % p.m, column = index / p.m;
  const auto at = [](const void* matrix, int64_t i) {
    return widen<kDtype>(static_cast<const uint16_t*>(matrix)[i]);
  };
  const int64_t first = p.transposed ? row * p.lda : row, step = p.transposed ? 1 : p.lda;
  float sum = 0;
  if (is_fp8(p.a_type)) {
    const auto* a = static_cast<const uint8_t*>(p.a) + first;
    const auto* b = static_cast<const uint8_t*>(p.b) + column * p.ldb;
    const Fp8Format of_a = Fp8Format::of(p.a_type), of_b = Fp8Format::of(p.b_type);
    for (int64_t i = 0; i < p.k; ++i) sum += from_fp8(of_a, a[i * step]) * from_fp8(of_b, b[i]);
    sum *= p.a_scales[p.vectors ? row : 0] * p.b_scales[p.vectors ? column : 0];
  } else {
    for (int64_t i = 0; i < p.k; ++i)
      sum += at(p.a, first + i * step) * at(p.b, column * p.ldb + i);
  }
  sum *= p.alpha;
  if (p.beta != 0) sum += p.beta * at(p.c, column * p.ldc + row);
  if (p.bias != nullptr) sum += at(p.bias, row);
  static_cast<uint16_t*>(p.c)[column * p.ldc + row] = narrow_pair<kDtype>(sum, 0);
}

// The real libraries load kernels at the first launch of each sort. These fail if that launch could
// be a call's own, which they tell by its workspace.
template <typename Library>
class FakeGemm {
 public:
  bool launch(FakeOperands p, size_t workspace_bytes, hipStream_t stream) {
    std::atomic<bool>& loaded =
        loaded_[p.a_type][p.b_type][p.vectors][p.is_bf16][p.transposed][p.bias != nullptr];
    if (workspace_bytes < 4096) {
      loaded = true;
    } else if (loaded) {
      ++calls_;
    }
    const auto kernel =
        p.is_bf16 ? fake_kernel<Library, FERRY_BF16> : fake_kernel<Library, FERRY_F16>;
    void* parameters[] = {&p};
    return loaded && hipLaunchKernel(reinterpret_cast<void*>(kernel),
                                     dim3(ceil_div<int64_t>(p.m * p.n, kFakeThreads)),
                                     dim3(kFakeThreads), parameters, 0, stream) == hipSuccess;
  }

  int calls() const { return calls_; }

 private:
  std::atomic<bool> loaded_[FERRY_E5M2 + 1][FERRY_E5M2 + 1][2][2][2][2]{};
  std::atomic<int> calls_ = 0;
};

}  // namespace ferry::rocm
