#include <cuda_bf16.h>

#include "bench/cuda/data.hpp"

namespace ferry::bench {
namespace {

constexpr int kBlocks = 2048, kThreads = 256;

__global__ void fill_kernel(uint16_t* values, size_t count, uint64_t seed) {
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kBlocks * kThreads) {
    uint64_t bits = ((seed << 48) + i + 1) * 0x9E3779B97F4A7C15;  // SplitMix64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    const float uniform = static_cast<float>(bits >> 40) * 0x1p-23F - 1;
    values[i] = __bfloat16_as_ushort(__float2bfloat16(uniform));
  }
}

__global__ void compare_kernel(const uint16_t* found, const uint16_t* expected, size_t count,
                               float slack, unsigned long long* wrong) {
  unsigned long long mine = 0;
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kBlocks * kThreads) {
    const float x = __bfloat162float(__ushort_as_bfloat16(found[i]));
    const float y = __bfloat162float(__ushort_as_bfloat16(expected[i]));
    if (!(fabsf(x - y) <= 0x1p-7F * fabsf(y) + slack)) ++mine;
  }
  if (mine != 0) atomicAdd(wrong, mine);
}

}  // namespace

cudaError_t fill_uniform(uint16_t* values, size_t count, uint64_t seed, cudaStream_t stream) {
  fill_kernel<<<kBlocks, kThreads, 0, stream>>>(values, count, seed);
  return cudaGetLastError();
}

cudaError_t count_wrong(const uint16_t* found, const uint16_t* expected, size_t count, float slack,
                        unsigned long long* wrong, cudaStream_t stream) {
  compare_kernel<<<kBlocks, kThreads, 0, stream>>>(found, expected, count, slack, wrong);
  return cudaGetLastError();
}

}  // namespace ferry::bench
