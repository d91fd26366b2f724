#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <ferry/detail/global_reduce.hpp>

#include "bench/cuda/data.hpp"
#include "kernels/common/fp8.hpp"

namespace ferry::bench {
namespace {

constexpr int kBlocks = 2048, kThreads = 256;
constexpr size_t kStateBytes = device::global_reduce_bytes<uint64_t>(kBlocks, 2);

__device__ float widen(ferry_dtype dtype, uint16_t bits) {
  return dtype == FERRY_BF16 ? __bfloat162float(__ushort_as_bfloat16(bits))
                             : __half2float(__ushort_as_half(bits));
}

__device__ uint16_t narrow(ferry_dtype dtype, float value) {
  return dtype == FERRY_BF16 ? __bfloat16_as_ushort(__float2bfloat16(value))
                             : __half_as_ushort(__float2half(value));
}

// In [-1, 1].
__device__ float uniform(uint64_t seed, size_t i) {
  uint64_t bits = ((seed << 48) + i + 1) * 0x9E3779B97F4A7C15;  // SplitMix64
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return static_cast<float>(bits >> 40) * 0x1p-23F - 1;
}

__global__ void fill_kernel(ferry_dtype dtype, uint16_t* values, size_t count, uint64_t seed) {
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kBlocks * kThreads) {
    if (is_fp8(dtype)) {
      reinterpret_cast<uint8_t*>(values)[i] = to_fp8(Fp8Format::of(dtype), uniform(seed, i));
    } else {
      values[i] = narrow(dtype, uniform(seed, i));
    }
  }
}

__global__ void fill_scales_kernel(float* scales, size_t count, uint64_t seed) {
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kBlocks * kThreads) {
    scales[i] = 1 + uniform(~seed, i) / 2;
  }
}

template <int kWidth>
struct alignas(2 * kWidth) Vector {
  uint16_t values[kWidth];
};

// Each thread sums one vector, with the loads of several terms in flight.
template <ferry_dtype kDtype, int kWidth>
__global__ void sum_kernel(uint16_t* to, const uint16_t* first, const uint16_t* others, int terms,
                           size_t stride, size_t count) {
  const size_t at = (size_t{blockIdx.x} * kThreads + threadIdx.x) * kWidth;
  if (at >= count) return;
  auto vector = *reinterpret_cast<const Vector<kWidth>*>(first + at);
  float sums[kWidth];
  for (int i = 0; i < kWidth; ++i) sums[i] = widen(kDtype, vector.values[i]);
#pragma unroll 7
  for (int term = 0; term < terms; ++term) {
    vector = *reinterpret_cast<const Vector<kWidth>*>(others + term * stride + at);
    for (int i = 0; i < kWidth; ++i) sums[i] += widen(kDtype, vector.values[i]);
  }
  for (int i = 0; i < kWidth; ++i) vector.values[i] = narrow(kDtype, sums[i]);
  *reinterpret_cast<Vector<kWidth>*>(to + at) = vector;
}

// A block takes one row. `columns` counts vectors.
template <ferry_dtype kDtype, int kWidth>
__global__ void activate_kernel(uint16_t* to, const uint16_t* both, size_t columns) {
  const auto* row = reinterpret_cast<const Vector<kWidth>*>(both) + blockIdx.x * 2 * columns;
#pragma unroll 2
  for (size_t x = threadIdx.x; x < columns; x += kThreads) {
    Vector<kWidth> gate = row[x];
    const Vector<kWidth> up = row[columns + x];
    for (int i = 0; i < kWidth; ++i) {
      const float value = widen(kDtype, gate.values[i]);
      gate.values[i] =
          narrow(kDtype, __fdividef(value, 1 + __expf(-value)) * widen(kDtype, up.values[i]));
    }
    reinterpret_cast<Vector<kWidth>*>(to)[blockIdx.x * columns + x] = gate;
  }
}

__global__ void compare_kernel(ferry_dtype dtype, const uint16_t* found, const uint16_t* expected,
                               size_t ld, size_t columns, size_t count, Tolerance tolerance,
                               void* state, Differences* differences) {
  __shared__ unsigned long long in_block[2];
  if (threadIdx.x < 2) in_block[threadIdx.x] = 0;
  __syncthreads();
  unsigned long long wrong = 0, poisoned = 0;
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kBlocks * kThreads) {
    const float x = widen(dtype, found[i]);
    const float y = widen(dtype, expected[ld == columns ? i : i / columns * ld + i % columns]);
    if (fabsf(x - y) <= tolerance.relative * fabsf(y) + tolerance.absolute) continue;
    ++wrong;
    if (found[i] == 0xFFFF) ++poisoned;
  }
  if (wrong != 0) {
    atomicAdd(&in_block[0], wrong);
    atomicAdd(&in_block[1], poisoned);
  }
  __syncthreads();
  const auto add = [](uint64_t x, uint64_t y) { return x + y; };
  if (!device::global_reduce(state, blockIdx.x, kBlocks, in_block, 2, add)) return;
  if (threadIdx.x == 0) differences->wrong = in_block[0];
  if (threadIdx.x == 1) differences->poisoned = in_block[1];
}

}  // namespace

void fill_uniform(ferry_dtype dtype, uint16_t* values, size_t count, uint64_t seed,
                  const Stream& stream) {
  fill_kernel<<<kBlocks, kThreads, 0, stream.get()>>>(dtype, values, count, seed);
  check(cudaGetLastError());
}

void fill_scales(float* scales, size_t count, uint64_t seed, const Stream& stream) {
  fill_scales_kernel<<<kBlocks, kThreads, 0, stream.get()>>>(scales, count, seed);
  check(cudaGetLastError());
}

void poison(uint16_t* values, size_t count, const Stream& stream) {
  check(cudaMemsetAsync(values, 0xFF, count * sizeof *values, stream.get()));
}

void sum_terms(ferry_dtype dtype, uint16_t* to, const uint16_t* first, const uint16_t* others,
               int terms, size_t stride, size_t count, const Stream& stream) {
  const auto bits = [](const uint16_t* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  const bool wide = (bits(to) | bits(first) | bits(others) | 2 * stride | 2 * count) % 16 == 0;
  const auto kernel = dtype == FERRY_BF16
                          ? (wide ? sum_kernel<FERRY_BF16, 8> : sum_kernel<FERRY_BF16, 1>)
                          : (wide ? sum_kernel<FERRY_F16, 8> : sum_kernel<FERRY_F16, 1>);
  const auto blocks = static_cast<unsigned>(ceil_div<size_t>(count, kThreads * (wide ? 8 : 1)));
  kernel<<<blocks, kThreads, 0, stream.get()>>>(to, first, others, terms, stride, count);
  check(cudaGetLastError());
}

void activate(ferry_dtype dtype, uint16_t* to, const uint16_t* both, size_t rows, size_t columns,
              const Stream& stream) {
  const bool wide = columns % 8 == 0;
  const auto kernel = dtype == FERRY_BF16
                          ? (wide ? activate_kernel<FERRY_BF16, 8> : activate_kernel<FERRY_BF16, 1>)
                          : (wide ? activate_kernel<FERRY_F16, 8> : activate_kernel<FERRY_F16, 1>);
  kernel<<<static_cast<unsigned>(rows), kThreads, 0, stream.get()>>>(to, both,
                                                                     wide ? columns / 8 : columns);
  check(cudaGetLastError());
}

Comparer::Comparer(const Stream& stream)
    : stream_(stream),
      state_(allocate<std::byte>(kStateBytes)),
      differences_(allocate<Differences>(1)) {
  check(cudaMemsetAsync(state_.get(), 0, kStateBytes, stream_.get()));
}

Differences Comparer::compare(ferry_dtype dtype, const uint16_t* found, const uint16_t* expected,
                              size_t ld, size_t rows, size_t columns, Tolerance tolerance) const {
  // A count that is never written must not pass for zero.
  check(cudaMemsetAsync(differences_.get(), 0xFF, sizeof(uint64_t), stream_.get()));
  compare_kernel<<<kBlocks, kThreads, 0, stream_.get()>>>(dtype, found, expected, ld, columns,
                                                          rows * columns, tolerance, state_.get(),
                                                          differences_.get());
  check(cudaGetLastError());
  Differences differences{};
  stream_.copy(&differences, differences_.get(), sizeof differences);
  stream_.synchronize();
  return differences;
}

}  // namespace ferry::bench
