// The GEMM for operands that TMA can take: persistent, with one or two consumer warpgroups and then
// a producer warpgroup in each block.
#pragma once

#include <utility>

#include "kernels/cuda/consumer.cuh"
#include "kernels/cuda/tma_producer.cuh"

namespace ferry::cuda {

template <typename C>
inline constexpr int kTmaThreads = C::kConsumerWarps* kWarp + kWarpgroup;

template <typename C>
__global__ __launch_bounds__(kTmaThreads<C>,
                             1) void tma_gemm(const __grid_constant__ TensorMaps maps,
                                              const __grid_constant__ GemmArgs args) {
  // Three warpgroups start with 168 registers a thread, too few for a wide patch.
  constexpr bool kWide = C::kBlockM == 128 && C::kBlockN > 160;
  constexpr int kLoader = C::kConsumerWarps, kScout = kLoader + 1;
  const int warp = warp_index();
  if (warp == kLoader && ptx::elect_one()) {
    const Schedule& schedule = args.schedule;
    if (schedule.input_begin < schedule.input_end) ptx::prefetch_map(maps.input);
    if (args.gathered != nullptr) ptx::prefetch_map(maps.gathered);
    ptx::prefetch_map(maps.b);
  }
  Shared<C>& shared = Shared<C>::set_up(1);

  if (warp < C::kConsumerWarps) {
    if constexpr (kWide) ptx::grow_registers<224>();
    consume(args, shared, warp);
  } else {
    if constexpr (kWide) ptx::shrink_registers<56>();
    if (warp == kLoader) {
      if (ptx::elect_one()) run_loader(maps, args, shared);
    } else if (warp == kScout) {
      if (ptx::elect_one()) run_scout<C>(args, shared.mailbox);
    }
    __syncwarp();
  }
  // A block must outlive its partner's arrivals at its barriers.
  if constexpr (C::kBlocks > 1) ptx::sync_cluster();
}

template <ferry_dtype kDtype, ferry_layout kLayout, size_t kIndex>
Entry tma_entry() {
  constexpr Shape kShape = kShapes[kIndex];
  using C = Config<kShape.block_m, kShape.tile_n, kShape.blocks, kDtype, kLayout>;
  return {reinterpret_cast<const void*>(&tma_gemm<C>), kTmaThreads<C>, sizeof(Shared<C>)};
}

template <ferry_dtype kDtype, ferry_layout kLayout, size_t... kIndices>
TmaEntries tma_entries_of(std::index_sequence<kIndices...> /*indices*/) {
  return {tma_entry<kDtype, kLayout, kIndices>()...};
}

template <ferry_dtype kDtype, ferry_layout kLayout>
TmaEntries tma_entries() {
  return tma_entries_of<kDtype, kLayout>(std::make_index_sequence<kShapes.size()>());
}

}  // namespace ferry::cuda
