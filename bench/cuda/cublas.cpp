#include "bench/cuda/cublas.hpp"

#include "tools/common/failure.hpp"

namespace ferry::bench {

void check_cublas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail_run("cuBLAS: {}", cublasGetStatusString(status));
}

Cublas::Cublas(const Stream& stream) : workspace_(allocate<std::byte>(kCublasWorkspace)) {
  cublasHandle_t handle = nullptr;
  check_cublas(cublasCreate(&handle));
  handle_ = {handle, cublasDestroy};
  check_cublas(cublasSetStream(handle, stream.get()));
  check_cublas(cublasSetWorkspace(handle, workspace_.get(), kCublasWorkspace));
}

void Cublas::set_math(cublasMath_t mode) const {
  check_cublas(cublasSetMathMode(handle_.get(), mode));
}

// cuBLAS is column-major, so it computes the transpose of C, which is B x A^T.
void Cublas::multiply(ferry_dtype dtype, int64_t m, int64_t n, int64_t k, const uint16_t* a,
                      const uint16_t* b, uint16_t* c, Strides ld, bool adds) const {
  if (m == 0 || n == 0 || k == 0) return;
  const float one = 1;
  const float beta = adds ? 1 : 0;
  const cudaDataType type = dtype == FERRY_BF16 ? CUDA_R_16BF : CUDA_R_16F;
  check_cublas(cublasGemmEx(handle_.get(), CUBLAS_OP_T, CUBLAS_OP_N, n, m, k, &one, b, type, ld.b,
                            a, type, ld.a, &beta, c, type, ld.c, CUBLAS_COMPUTE_32F,
                            CUBLAS_GEMM_DEFAULT));
}

}  // namespace ferry::bench
