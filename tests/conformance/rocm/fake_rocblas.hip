// Stands in for rocBLAS where there is none. It refuses what the real one's documentation forbids
// and what Ferry promises not to do, and multiplies with a plain kernel.
#include <hip/hip_runtime.h>

#include <cstdio>

#pragma GCC visibility push(default)
#include "engines/rocm/rocblas_abi.hpp"
#pragma GCC visibility pop
#include "kernels/common/gpu/convert.hpp"

namespace ferry::rocm::rocblas {

struct Opaque {
  hipStream_t stream = nullptr;
  Atomics atomics = Atomics::kAllowed;
  bool has_workspace = false;
};

namespace {

constexpr int kThreads = 64;

struct Operands {
  const uint16_t *a, *b;
  uint16_t* c;
  int64_t m, n, k, a_row, a_depth, ldb, ldc;  // a_row and a_depth are strides
  float beta;
};

template <ferry_dtype kDtype>
__global__ void __launch_bounds__(kThreads) multiply(Operands p) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index >= p.m * p.n) return;
  const int64_t row = index % p.m, column = index / p.m;
  float sum = 0;
  for (int64_t i = 0; i < p.k; ++i) {
    sum +=
        widen<kDtype>(p.a[row * p.a_row + i * p.a_depth]) * widen<kDtype>(p.b[column * p.ldb + i]);
  }
  uint16_t& c = p.c[column * p.ldc + row];
  c = narrow_pair<kDtype>(p.beta != 0 ? sum + p.beta * widen<kDtype>(c) : sum, 0);
}

auto kernel_for(Type type) {
  return type == Type::kBf16 ? multiply<FERRY_BF16> : multiply<FERRY_F16>;
}

}  // namespace

extern "C" {

void rocblas_initialize() {
  for (const Type type : {Type::kBf16, Type::kF16}) {
    hipFuncAttributes attributes;
    static_cast<void>(hipFuncGetAttributes(&attributes, reinterpret_cast<void*>(kernel_for(type))));
  }
}

const char* rocblas_status_to_string(Status status) {
  return status == Status::kInvalidSize ? "invalid size" : "invalid value";
}

Status rocblas_get_version_string(char* text, size_t size) {
  std::snprintf(text, size, "stand-in");
  return Status::kSuccess;
}

Status rocblas_create_handle(Handle* handle) {
  *handle = new Opaque;
  return Status::kSuccess;
}

Status rocblas_destroy_handle(Handle handle) {
  delete handle;
  return Status::kSuccess;
}

Status rocblas_set_atomics_mode(Handle handle, Atomics mode) {
  handle->atomics = mode;
  return Status::kSuccess;
}

Status rocblas_set_workspace(Handle handle, void* memory, size_t bytes) {
  handle->has_workspace = memory != nullptr && bytes > 0;
  return Status::kSuccess;
}

Status rocblas_set_stream(Handle handle, hipStream_t stream) {
  handle->stream = stream;
  return Status::kSuccess;
}

Status rocblas_gemm_ex(Handle handle, Operation on_a, Operation on_b, int32_t m, int32_t n,
                       int32_t k, const void* alpha, const void* a, Type a_type, int32_t lda,
                       const void* b, Type b_type, int32_t ldb, const void* beta, const void* c,
                       Type c_type, int32_t ldc, void* d, Type d_type, int32_t ldd,
                       Type compute_type, int algorithm, int32_t solution, uint32_t flags) {
  const bool transposed = on_a == Operation::kTranspose;
  if (m < 1 || n < 1 || k < 1 || lda < (transposed ? k : m) || ldb < k || ldc < m || ldd != ldc) {
    return Status::kInvalidSize;
  }
  const bool typed = (a_type == Type::kBf16 || a_type == Type::kF16) && b_type == a_type &&
                     c_type == a_type && d_type == a_type && compute_type == Type::kF32;
  if (!typed || (!transposed && on_a != Operation::kNone) || on_b != Operation::kNone || c != d ||
      *static_cast<const float*>(alpha) != 1 || algorithm != 0 || solution != 0 || flags != 0 ||
      handle->atomics != Atomics::kNotAllowed || !handle->has_workspace) {
    return Status::kInvalidValue;
  }
  Operands operands{static_cast<const uint16_t*>(a),
                    static_cast<const uint16_t*>(b),
                    static_cast<uint16_t*>(d),
                    m,
                    n,
                    k,
                    transposed ? lda : 1,
                    transposed ? 1 : lda,
                    ldb,
                    ldc,
                    *static_cast<const float*>(beta)};
  void* parameters[] = {&operands};
  return hipLaunchKernel(reinterpret_cast<void*>(kernel_for(a_type)),
                         dim3(ceil_div<int64_t>(int64_t{m} * n, kThreads)), dim3(kThreads),
                         parameters, 0, handle->stream) == hipSuccess
             ? Status::kSuccess
             : Status::kInvalidValue;
}
}

}  // namespace ferry::rocm::rocblas
