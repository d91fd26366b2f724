#include "bench/cuda/fp8.hpp"

#include "bench/cuda/cublas.hpp"
#include "bench/cuda/data.hpp"
#include "kernels/common/scales.hpp"
#include "tools/common/failure.hpp"

namespace ferry::bench {
namespace {

// Where the ranks split the rows of rank 0's product, their parts of them.
std::vector<ferry_block> parts_of(const Case& shape) {
  std::vector<ferry_block> parts(shape.ranks);
  for (int rank = 0; rank < shape.ranks; ++rank) parts[rank] = shape.part(rank);
  return parts;
}

void require_sizes_for_cublas(const Case& shape) {
  const int64_t k_unit = shape.precision == Precision::kFp8Blocks ? 4 * kScaleBlock : 16;
  const int64_t m_unit = shape.ranks > 1 || shape.precision == Precision::kFp8Blocks ? 4 : 1;
  const auto is_odd = [&](const ferry_block& part) { return part.rows % m_unit != 0; };
  if (shape.own_n() % 16 != 0 || shape.own_k() % k_unit != 0 ||
      std::ranges::any_of(parts_of(shape), is_odd)) {
    fail(FERRY_ERROR_UNSUPPORTED, "cuBLAS needs a rank's M, N and K in multiples of {}, 16 and {}",
         m_unit, k_unit);
  }
}

}  // namespace

Fp8Scales::Fp8Scales(const Stream& stream, Case shape, int versions)
    : stream_(stream), shape_(std::move(shape)) {
  require_sizes_for_cublas(shape_);
  const bool in_blocks = shape_.precision == Precision::kFp8Blocks;
  if (in_blocks) blocks_ = shape_.own_k() / kScaleBlock;
  const int64_t m = shape_.own_m();
  const int64_t count = ceil_div<int64_t>(shape_.own_n(), in_blocks ? kScaleBlock : 1) * blocks_;
  b_ = allocate<float>(count);
  fill_scales(b_.get(), count, versions, stream);
  for (int version = 0; version < versions; ++version) {
    float* whole = whole_.emplace_back(allocate<float>(m * blocks_)).get();
    float* by_rank = by_rank_.emplace_back(allocate<float>(m * blocks_)).get();
    fill_scales(whole, m * blocks_, version, stream);
    for (const ferry_block& part : parts_of(shape_)) {
      copy_rows(by_rank + part.row * blocks_, part.rows, version, part);
    }
  }
}

void Fp8Scales::copy_rows(float* to, int64_t stride, int version, const ferry_block& part) const {
  if (part.rows == 0) return;
  check(cudaMemcpy2DAsync(to, stride * sizeof(float), whole_[version].get() + part.row,
                          shape_.own_m() * sizeof(float), part.rows * sizeof(float), blocks_,
                          cudaMemcpyDefault, stream_.get()));
}

const float* Fp8Scales::of_a(int version, int64_t row, int64_t rows) const {
  return rows == shape_.own_m() ? whole_[version].get() : by_rank_[version].get() + row * blocks_;
}

void Fp8Scales::copy_shard(float* to, int version, int rank) const {
  copy_rows(to, shape_.part(0).rows, version, shape_.part(rank));
}

void Fp8Scales::apply(ferry_gemm_args& call, int version, const float* shard) const {
  const bool in_blocks = shape_.precision == Precision::kFp8Blocks;
  const ferry_scaling scaling = in_blocks ? FERRY_SCALING_BLOCKS : FERRY_SCALING_ROWS;
  const int64_t rows = shard != nullptr ? shape_.part(0).rows : shape_.own_m();
  call.a_dtype = call.b_dtype = FERRY_E4M3FN;
  call.a_scales = {shard != nullptr ? shard : whole_[version].get(), scaling, 1,
                   in_blocks ? rows : 0};
  call.b_scales = {b_.get(), scaling};
  call.fast_accumulation = shape_.precision == Precision::kFp8Fast ? 1 : 0;
}

Fp8Cublas::Fp8Cublas(const Stream& stream)
    : stream_(stream), workspace_(allocate<std::byte>(kCublasWorkspace)) {
  cublasLtHandle_t handle = nullptr;
  check_cublas(cublasLtCreate(&handle));
  handle_ = {handle, cublasLtDestroy};
}

// The library is column-major, so its A is this B. Its own heuristic picks the algorithm.
void Fp8Cublas::multiply(Precision precision, const Operand& a, const Operand& b, int64_t k,
                         uint16_t* c) const {
  if (a.rows == 0) return;
  cublasLtMatmulDescOpaque_t operation;
  check_cublas(cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const auto set = [&](cublasLtMatmulDescAttributes_t name, const auto& value) {
    check_cublas(cublasLtMatmulDescSetAttribute(&operation, name, static_cast<const void*>(&value),
                                                sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, b.scales);
  set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, a.scales);
  set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, static_cast<int8_t>(precision == Precision::kFp8Fast));
#if CUBLAS_VERSION >= 120900
  const bool in_blocks = precision == Precision::kFp8Blocks;
  constexpr auto kRows = CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F;
  set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE,
      in_blocks ? CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F : kRows);
  set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE,
      in_blocks ? CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F : kRows);
#else
  fail(FERRY_ERROR_UNSUPPORTED, "scales for rows and blocks need cuBLAS 12.9");
#endif
  const auto dense = [](cudaDataType type, int64_t rows, int64_t columns) {
    cublasLtMatrixLayoutOpaque_t layout;
    check_cublas(cublasLtMatrixLayoutInit(&layout, type, columns, rows, columns));
    return layout;
  };
  auto of_a = dense(CUDA_R_8F_E4M3, a.rows, k), of_b = dense(CUDA_R_8F_E4M3, b.rows, k);
  auto of_c = dense(CUDA_R_16BF, a.rows, b.rows);
  const float one = 1, zero = 0;
  check_cublas(cublasLtMatmul(handle_.get(), &operation, &one, b.values, &of_b, a.values, &of_a,
                              &zero, c, &of_c, c, &of_c, nullptr, workspace_.get(),
                              kCublasWorkspace, stream_.get()));
}

}  // namespace ferry::bench
