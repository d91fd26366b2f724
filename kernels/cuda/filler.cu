#include "kernels/cuda/filler.hpp"

#include "ferry/detail/portable.hpp"
#include "kernels/cuda/launch.cuh"

namespace ferry::cuda {
namespace {

constexpr int kThreads = 512;  // an SM holds three or four such blocks
constexpr uint64_t kPatienceNs = 3'000'000;
constexpr uint64_t kLongestStepNs = 100'000;  // more than this was another context's time slice
constexpr uint64_t kLifetimeNs = 1'000'000'000;

__device__ bool sees_landing(const FillerOnDevice& device, const FillerOnHost& host,
                             uint64_t deadline) {
  uint64_t waited = 0;
  for (uint64_t before = now_ticks(); waited < kPatienceNs && before < deadline;) {
    if (load_relaxed(&device.landed) != 0) return true;
    const bool issued = load_relaxed(&host.issued) != 0;
    const uint64_t now = now_ticks();
    if (issued) waited += lesser(now - before, kLongestStepNs);
    before = now;
  }
  return false;
}

__global__ void __maxnreg__(32) filler_kernel(FillerOnDevice* device, FillerOnHost* host) {
  if (threadIdx.x == 0) {
    const uint64_t deadline = now_ticks() + kLifetimeNs;
    if (fetch_add(&device->started, 1) + 1 == gridDim.x) store_relaxed(&host->full, 1U);
    if (blockIdx.x == 0) {
      store_relaxed(&host->saw_landing, sees_landing(*device, *host, deadline) ? 1U : 0U);
      store_relaxed(&device->over, 1U);
    }
    // Later than the deadline of block 0, so that no slot comes free while that still looks.
    while (load_relaxed(&device->over) == 0 && now_ticks() < deadline + kLifetimeNs) {
      __nanosleep(1000);
    }
  }
  __syncthreads();
}

}  // namespace

cudaError_t load_filler_kernel() {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, filler_kernel);
}

cudaError_t launch_filler(FillerOnDevice* device, FillerOnHost* host, int multiprocessors,
                          cudaStream_t stream) {
  int blocks = 0;
  if (const cudaError_t error =
          cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, filler_kernel, kThreads, 0)) {
    return error;
  }
  return launch(filler_kernel, multiprocessors * blocks, kThreads, stream, device, host);
}

}  // namespace ferry::cuda
