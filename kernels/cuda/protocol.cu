#include "kernels/cuda/protocol.hpp"

#include "kernels/common/gpu/thread.hpp"
#include "kernels/common/task_bodies.hpp"
#include "kernels/cuda/launch.cuh"

namespace ferry::cuda {
namespace {

constexpr int kWarp = 32;

// The kernels that may hold a handshake have one more warp, to trigger the next launch.
template <typename Args>
constexpr bool kHasTrigger =
    std::is_same_v<Args, RoundArgs> || std::is_same_v<Args, PostingRoundArgs>;
template <typename Args>
constexpr int kThreadsOf = Args::kThreads + (kHasTrigger<Args> ? kWarp : 0);
// Left to itself, ptxas spills the polled norm's registers to fit two blocks on an SM.
template <typename Args>
constexpr int kLeastBlocks = std::is_same_v<Args, PolledNormArgs> ? 1 : 0;

// Lets the GEMM start beside the handshake, but only if that will not have to wait: a peer that has
// not called may first need other work of this device, and a GEMM that waits for this kernel leaves
// no room for it.
__device__ void trigger_next_launch(const RoundArgs& args) {
  if ((args.steps & kMeet) == 0 || args.remote != 0) return;
  const Control& control = *args.watch.control;
  const uint32_t round = load_relaxed(&control.round) + 1;
  bool here = true;
  for (int peer = threadIdx.x % kWarp; peer < args.ranks; peer += kWarp) {
    const uint64_t* slots = inbox_of(args.watch).hello[peer];
    const uint64_t even = load_relaxed(&slots[0]), odd = load_relaxed(&slots[1]);
    const bool passive = control.outbox[peer] == slots;  // which holds for the rank itself too
    const bool vacant = args.early && load_relaxed(&slots[kVacancySlot]) == kVacant;
    here = here && (passive || vacant || even >> 32 == round || odd >> 32 == round);
  }
  if (__all_sync(~0U, here)) admit_next_kernel();
}

__device__ const RoundArgs* round_of(const RoundArgs* args) { return args; }
__device__ const RoundArgs* round_of(const PostingRoundArgs* args) { return &args->round; }

template <typename Args>
__global__ void __launch_bounds__(kThreadsOf<Args>, kLeastBlocks<Args>)
    task_kernel(const __grid_constant__ Args args) {
  if constexpr (kHasTrigger<Args>) {
    const RoundArgs& round = *round_of(&args);
    if (!round.follows_gemm) await_previous_kernel();
    if (threadIdx.x >= Args::kThreads) return trigger_next_launch(round);
  }
  run_task(args, GpuThread{{static_cast<int>(threadIdx.x), Args::kThreads,
                            static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x)}});
}

__global__ void stamp_kernel(uint64_t* ticks) { *ticks = now_ticks(); }

template <typename... Args>
cudaError_t load_all(std::variant<const Args*...> /*tasks*/) {
  cudaFuncAttributes attributes;
  for (const void* kernel : {reinterpret_cast<const void*>(task_kernel<Args>)...,
                             reinterpret_cast<const void*>(stamp_kernel)}) {
    if (const cudaError_t error = cudaFuncGetAttributes(&attributes, kernel)) return error;
  }
  return cudaSuccess;
}

}  // namespace

cudaError_t load_protocol_kernels() { return load_all(Task{}); }

cudaError_t launch_task(Task task, int groups, cudaStream_t stream, bool may_overlap) {
  return std::visit(
      [&]<typename Args>(const Args* args) {
        bool early = kHasTrigger<Args>;
        if constexpr (std::is_base_of_v<ReduceArgs, Args>) early = args->early;
        if (early && may_overlap) {
          return launch_early(task_kernel<Args>, groups, kThreadsOf<Args>, stream, *args);
        }
        return launch(task_kernel<Args>, groups, kThreadsOf<Args>, stream, *args);
      },
      task);
}

cudaError_t launch_stamp(uint64_t* ticks, cudaStream_t stream) {
  return launch(stamp_kernel, 1, 1, stream, ticks);
}

}  // namespace ferry::cuda
