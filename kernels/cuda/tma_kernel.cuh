// The GEMM for operands that TMA can take: persistent, with one producer thread in each block.
//
// Block 0 of a cluster loads all of A, for its partner too. So it alone waits for chunks, and the
// thread that acquires a chunk is the one that issues every load from it. A short tile's box also
// takes in rows that may not have arrived; they reach only sums that are never stored.
#pragma once

#include <utility>

#include "kernels/cuda/consumer.cuh"

namespace ferry::cuda {

// Issues this block's share of one K step. Each block then receives a whole stage.
template <typename C>
FERRY_DEVICE void load_step(const Stage<C>& stage, int block, const CUtensorMap& a_map,
                            int32_t a_row, const CUtensorMap& b_map, int32_t column, int32_t k) {
  constexpr uint16_t kSecond = 0b10, kBoth = 0b11;
  const uint32_t a = ptx::shared_address(stage.data());
  const uint32_t full = stage.full();
  ptx::barrier_expect(full, C::kStageBytes);

  if (block == 0) {
    if constexpr (C::kClusterN > 1) {
      ptx::multicast_box(a, a_map, a_row, k, full, kBoth);
    } else {
      ptx::load_box(a, a_map, a_row, k, full);
    }
    if constexpr (C::kClusterM > 1) {
      ptx::multicast_box(a, a_map, a_row + C::kBlockM, k, full, kSecond);
      return;
    }
  }
#pragma unroll
  for (int panel = 0; panel < (C::kRowsAlongN ? C::kPanels : 1); ++panel) {
    const uint32_t b = a + C::kABytes + panel * kPanelBytes;
    const int32_t b_row = C::kRowsAlongN ? k : column;
    const int32_t b_column = C::kRowsAlongN ? column + panel * kRowElements : k;
    if constexpr (C::kClusterM > 1) {
      ptx::multicast_box(b, b_map, b_row, b_column, full, kBoth);
    } else {
      ptx::load_box(b, b_map, b_row, b_column, full);
    }
  }
}

template <typename C>
FERRY_DEVICE void produce_with_tma(const TensorMaps& maps, const GemmArgs& args,
                                   Shared<C>& shared) {
  const Schedule& schedule = args.schedule;
  const int block = blockIdx.x % C::kBlocks;
  const int worker = blockIdx.x / C::kBlocks;
  const int workers = gridDim.x / C::kBlocks;
  const bool traced = args.log != nullptr && block == 0;
  TileOrder order(schedule);
  ChunkWaiter waiter(args, worker);
  Stage<C> stage(shared);

  Tile tile;
  for (int32_t index = worker; order.find(index, tile); index += workers) {
    const Patch patch =
        patch_of<C>(tile, block % C::kClusterM * C::kBlockM, block / C::kClusterM * C::kBlockN);
    const CUtensorMap& a_map = tile.from_input ? maps.input : maps.gathered;
    const int32_t a_row = tile.row - (tile.from_input ? schedule.input_begin : 0);
    uint64_t begin = 0;
    for (uint32_t k = 0; k < schedule.k;) {
      ChunkWaiter::Readable readable{schedule.k, false};
      if (block == 0) readable = waiter.await_column(tile, k);
      if (readable.acquired) ptx::fence_async_global();
      if (traced && k == 0) begin = now_ticks();
#pragma unroll 1
      for (; k < readable.k_end; k += kRowElements) {
        stage.await_room();
        if (k == 0) stage.patch() = patch;
        load_step(stage, block, a_map, a_row, maps.b, patch.column, k);
        stage.advance();
      }
    }
    if (traced) {
      stage.previous().await_release();
      record_tile(args, worker, tile, begin);
    }
  }
  stage.await_room();
  stage.patch().row = kNoPatch;
  ptx::barrier_arrive(stage.full());
}

template <typename C>
inline constexpr int kTmaThreads = C::kConsumerWarps* kWarp + kWarpgroup;

template <typename C>
__global__ __launch_bounds__(kTmaThreads<C>,
                             1) void tma_gemm(const __grid_constant__ TensorMaps maps,
                                              const __grid_constant__ GemmArgs args) {
  // Three warpgroups start with 168 registers a thread, too few for a wide patch.
  constexpr bool kWide = C::kBlockM == 128 && C::kBlockN > 128;
  const int warp = warp_index();
  if (warp == C::kConsumerWarps && ptx::elect_one()) {
    ptx::prefetch_map(args.schedule.input_begin < args.schedule.input_end ? maps.input
                                                                          : maps.gathered);
    ptx::prefetch_map(maps.b);
  }
  Shared<C>& shared = Shared<C>::set_up(1);

  if (warp < C::kConsumerWarps) {
    if constexpr (kWide) ptx::grow_registers<224>();
    consume(args, shared, warp);
  } else {
    if constexpr (kWide) ptx::shrink_registers<56>();
    if (warp == C::kConsumerWarps && ptx::elect_one()) produce_with_tma(maps, args, shared);
    __syncwarp();
  }
  // A block must outlive its partner's arrivals at its barriers.
  if constexpr (C::kBlocks > 1) ptx::sync_cluster();
}

template <ferry_dtype kDtype, ferry_layout kLayout, size_t kIndex>
Entry tma_entry() {
  constexpr Shape kShape = kShapes[kIndex];
  using C =
      Config<kShape.block_m, kShape.block_n, kShape.cluster_m, kShape.cluster_n, kDtype, kLayout>;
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
