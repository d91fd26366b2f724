#include "kernels/rocm/launch.hpp"

#include "kernels/rocm/round.hpp"

namespace ferry::rocm {
namespace {

__global__ __launch_bounds__(kRoundThreads) void round_kernel(const RoundArgs args) {
  run_round_steps(args, static_cast<int>(threadIdx.x), kRoundThreads);
}

__global__ __launch_bounds__(1) void wait_kernel(const Watch watch, const Awaited awaited) {
  await(watch, awaited);
  fence_acquire();
}

}  // namespace

hipError_t load_round_kernels() { return load_kernels(round_kernel, wait_kernel); }

hipError_t launch_round(const RoundArgs& args, hipStream_t stream) {
  return launch(round_kernel, 1, kRoundThreads, stream, args);
}

hipError_t launch_wait(const Watch& watch, const Awaited& awaited, hipStream_t stream) {
  return launch(wait_kernel, 1, 1, stream, watch, awaited);
}

}  // namespace ferry::rocm
