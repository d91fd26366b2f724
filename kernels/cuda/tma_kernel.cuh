// The GEMM for operands that TMA can take: persistent, with one or two consumer warpgroups and then
// a producer warpgroup in each block. A block that becomes a mover first copies with all its
// threads.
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
                                              const __grid_constant__ Split split,
                                              const __grid_constant__ Batches batches,
                                              const __grid_constant__ GemmArgs args) {
  // Three warpgroups start with 168 registers a thread, too few for a wide subtile.
  constexpr bool kWide = C::kBlockM == 128 && C::kDataRegisters > 120;
  constexpr int kLoader = C::kConsumerWarps, kScheduler = kLoader + 1, kPublisher = kLoader + 2;
  const Schedule& schedule = args.schedule;
  const int warp = warp_index();
  if (warp == kLoader && ptx::elect_one()) {
    if (!reads_peers(args)) {
      if (schedule.input_begin < schedule.input_end) ptx::prefetch_map(maps.a[map_of(kFromInput)]);
      if (args.gathered.data != nullptr) ptx::prefetch_map(maps.a[map_of(kFromGathered)]);
    }
#pragma unroll 1
    for (int i = 0; i < maps.piece_count; ++i) ptx::prefetch_map(maps.a[kFirstPiece + i]);
#pragma unroll
    for (int pair = 0; pair < kMaxPairs; ++pair) {
      if (maps.has_b[pair]) ptx::prefetch_map(maps.b[pair]);
      if (!C::kRowsAlongN && maps.has_short_b[pair]) ptx::prefetch_map(maps.short_b[pair]);
    }
  }
  if (warp == kScheduler && ptx::elect_one()) draw_opening(args, split, batches, Shared<C>::get());
  Shared<C>& shared = Shared<C>::set_up(args, 1);

  if (shared.moves(args)) {
    await_previous_kernel();
    run_mover(args.watch, args.movers, shared.role.index, threadIdx.x, kTmaThreads<C>);
  }
  if (warp < C::kConsumerWarps) {
    if constexpr (kWide) ptx::grow_registers<224>();
    // Only a chunk can hold up the next subtile for long, and it may wait until this one is sent.
    consume<true>(args, split, shared, warp,
                  schedule.output_chunk_count > 0 && schedule.chunk_count > 0);
    hand_over(args, shared);
  } else {
    if constexpr (kWide) ptx::shrink_registers<56>();
    if (warp == kLoader) {
      run_loader(maps, args, shared);
    } else if (warp == kScheduler) {
      if (ptx::elect_one()) run_scheduler(args, split, batches, shared);
    } else if (warp == kPublisher && schedule.output_chunk_count > 0) {
      await_previous_kernel();  // which lowers the gates that a sum awaits
      admit_next_kernel();
      if (ptx::elect_one()) run_publisher(args, split, shared);
    } else if (warp != kPublisher && C::kBlocks == 1 && shared.opening == kNoItem &&
               ptx::elect_one()) {
      prefetch_first_item<C>(maps, args, split, shared);
    }
    __syncwarp();
    hand_over(args, shared);
  }
  // A block must outlive its partner's arrivals at its barriers.
  if constexpr (C::kBlocks > 1) ptx::sync_cluster();
}

template <typename Variant, size_t kIndex>
Entry tma_entry() {
  constexpr Shape kShape = kShapes[kIndex];
  constexpr int kWidth = Variant::kLayout == FERRY_LAYOUT_KN ? kShape.kn_width() : kShape.block_n;
  if constexpr (!is_compiled<Variant>(kShape)) {
    return {};
  } else {
    static_assert(!is_fp8(Variant::kInput) || kWidth % kFp8WidthUnit == 0);
    using C = Config<kShape.block_m, kWidth, kShape.blocks, Variant,
                     kPromotes<Variant> ? kShape.fp8.piece : 0>;
    return {reinterpret_cast<const void*>(&tma_gemm<C>), kTmaThreads<C>, sizeof(Shared<C>)};
  }
}

template <typename Variant>
TmaEntries tma_entries() {
  return []<size_t... kIndices>(std::index_sequence<kIndices...>) {
    return TmaEntries{tma_entry<Variant, kIndices>()...};
  }
  (std::make_index_sequence<kShapes.size()>());
}

}  // namespace ferry::cuda
