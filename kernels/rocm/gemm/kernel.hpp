// The persistent GEMM: each workgroup is a worker, and takes its tiles from TileOrder.
//
// Thread 0 alone polls and acquires. A workgroup barrier then publishes how far along K the tile
// may be read, and the main loop runs over that range without loading ahead of it. So polling,
// fences and fault reports all stay outside the main loop.
#pragma once

#include "kernels/common/gemm.hpp"
#include "kernels/rocm/gemm/epilogue.hpp"
#include "kernels/rocm/gemm/product.hpp"

namespace ferry::rocm {

static_assert(kSliceAlignment % kStepK == 0);

// The kernel's first parameter, where the runtime put it, at an address that the compiler must take
// to be new. So it is never copied to scratch memory, and each phase loads the fields that it needs
// rather than keeping them all in scalar registers, which would overflow.
FERRY_DEVICE const GemmArgs& fresh_args() {
  auto segment = __builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(segment));
  return *(const GemmArgs*)segment;  // no C++ cast leaves an address space
}

// Waits for column `k` of the tile's rows, and returns the end of the columns that may be read.
// The panels can fill LDS, so the answer borrows their first word.
FERRY_DEVICE int32_t await_columns(ChunkWaiter& waiter, const Tile& tile, int32_t k, char* lds) {
  auto* const answer = reinterpret_cast<int32_t*>(lds);
  if (fresh_thread_index() == 0) {
    const ChunkWaiter::Readable readable = waiter.await_column(tile, k);
    if (readable.acquired) drain_stores();  // this also waits for the cache invalidation
    *answer = readable.k_end;
  }
  sync_workgroup();
  const int32_t k_end = uniform(*answer);
  sync_workgroup();
  return k_end;
}

FERRY_DEVICE Operand operand_a(const GemmArgs& args, const Tile& tile) {
  if (tile.from_input) {
    return {args.input + (tile.row - args.schedule.input_begin) * args.ld_input, args.ld_input,
            tile.rows};
  }
  return {args.gathered + tile.row * args.ld_gathered, args.ld_gathered, tile.rows};
}

template <ferry_layout Layout>
FERRY_DEVICE Operand operand_b(const GemmArgs& args, const Tile& tile) {
  return {args.b + tile.column * (Layout == FERRY_LAYOUT_NK ? args.ldb : 1), args.ldb,
          tile.columns};
}

// Computes a tile, or a part of one, of at most Shape. Returns when it began, if traced.
template <typename Shape, ferry_dtype Type, ferry_layout Layout, Loads Width>
FERRY_DEVICE uint64_t compute(const Tile& tile, ChunkWaiter& waiter) {
  const GemmArgs& args = fresh_args();
  using Product = TileProduct<Shape, Type, Layout>;
  __shared__ __attribute__((aligned(2 * kLineBytes))) char lds[Product::kSharedBytes];
  Product product(lds, operand_a(args, tile), operand_b<Layout>(args, tile));
  uint64_t begin = 0;
  int32_t k = 0;
  do {
    const int32_t k_end = tile.from_input ? args.schedule.k : await_columns(waiter, tile, k, lds);
    if (k == 0 && args.log != nullptr) begin = now_ticks();
    product.template add<Width>(k, k_end);
    k = k_end;
  } while (k < args.schedule.k);
  store_tile<Shape, Type>(fresh_args(), tile, product.sums());
  return begin;
}

template <typename Compute>
FERRY_DEVICE void for_each_tile(int workers, int xcds, Compute compute_tile) {
  const GemmArgs& args = fresh_args();
  const int worker = worker_of(static_cast<int>(__builtin_amdgcn_workgroup_id_x()), workers, xcds);
  TileOrder order(args.schedule);
  ChunkWaiter waiter(args, worker);
  Tile tile;
  for (int32_t index = worker; order.find(index, tile); index += workers) {
    const uint64_t begin = compute_tile(tile, waiter);
    if (args.log != nullptr && fresh_thread_index() == 0) record_tile(args, worker, tile, begin);
    __builtin_amdgcn_wave_barrier();  // or the compiler takes the next tile to differ by lane
  }
}

// Flattened, since a real call would need scratch memory.
#define FERRY_GEMM_KERNEL                                                                     \
  __global__ __attribute__((flatten, amdgpu_flat_work_group_size(kGemmThreads, kGemmThreads), \
                            amdgpu_waves_per_eu(1, 1)))

template <typename Shape, ferry_dtype Type, ferry_layout Layout>
FERRY_GEMM_KERNEL void wide_gemm(GemmArgs, int32_t workers, int32_t xcds) {
  for_each_tile(workers, xcds, [&](const Tile& tile, ChunkWaiter& waiter) {
    return compute<Shape, Type, Layout, Loads::kWide>(tile, waiter);
  });
}

// For operands that wide_gemm() cannot load. It takes tiles of any shape, a small part at a time.
template <ferry_dtype Type, ferry_layout Layout>
FERRY_GEMM_KERNEL void narrow_gemm(GemmArgs, int32_t workers, int32_t xcds) {
  for_each_tile(workers, xcds, [&](const Tile& tile, ChunkWaiter& waiter) {
    uint64_t begin = UINT64_MAX;
    for (int32_t row = 0; row < tile.rows; row += SmallTile::kRows) {
      for (int32_t column = 0; column < tile.columns; column += SmallTile::kColumns) {
        const Tile part{tile.row + row, lesser(SmallTile::kRows, tile.rows - row),
                        tile.column + column, lesser(SmallTile::kColumns, tile.columns - column),
                        tile.from_input};
        begin = lesser(begin, compute<SmallTile, Type, Layout, Loads::kNarrow>(part, waiter));
      }
    }
    return begin;
  });
}

template <typename Shape, ferry_dtype Type, ferry_layout Layout>
bool suits_wide_gemm(const GemmArgs& args) {
  using A = TileProduct<Shape, Type, Layout>::StagerA;
  using B = TileProduct<Shape, Type, Layout>::StagerB;
  const Schedule& s = args.schedule;
  return (s.input_begin == s.input_end || A::can_load_wide(args.input, args.ld_input, s.k)) &&
         (args.gathered == nullptr || A::can_load_wide(args.gathered, args.ld_gathered, s.k)) &&
         B::can_load_wide(args.b, args.ldb, Layout == FERRY_LAYOUT_NK ? s.k : s.n);
}

}  // namespace ferry::rocm
