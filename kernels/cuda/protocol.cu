#include "kernels/cuda/protocol.hpp"

#include "kernels/cuda/launch.cuh"

namespace ferry::cuda {
namespace {

__global__ void __launch_bounds__(kRoundThreads)
    round_kernel(const __grid_constant__ RoundArgs args) {
  run_round_steps(args, static_cast<int>(threadIdx.x), kRoundThreads);
}

__global__ void wait_kernel(Watch watch, Awaited awaited) {
  // What follows may be a copy and its signal, which must not leave before the poison.
  if (!await(watch, awaited)) has_poisoned(watch);
  fence_acquire();
}

__global__ void stamp_kernel(uint64_t* ticks) { *ticks = now_ticks(); }

}  // namespace

cudaError_t load_protocol_kernels() {
  cudaFuncAttributes attributes;
  for (const void* kernel :
       {reinterpret_cast<const void*>(round_kernel), reinterpret_cast<const void*>(wait_kernel),
        reinterpret_cast<const void*>(stamp_kernel)}) {
    if (const cudaError_t error = cudaFuncGetAttributes(&attributes, kernel)) return error;
  }
  return cudaSuccess;
}

cudaError_t launch_round(const RoundArgs& args, cudaStream_t stream) {
  return launch(round_kernel, 1, kRoundThreads, stream, args);
}

cudaError_t launch_wait(const Watch& watch, const Awaited& awaited, cudaStream_t stream) {
  return launch(wait_kernel, 1, 1, stream, watch, awaited);
}

cudaError_t launch_stamp(uint64_t* ticks, cudaStream_t stream) {
  return launch(stamp_kernel, 1, 1, stream, ticks);
}

}  // namespace ferry::cuda
