// The producer of the TMA kernel: three threads of each block, in different warps.
//
// The scheduler walks the tile order, waits for chunks, acquires them, and posts segments. The
// loader takes each segment, orders its TMA loads after the scheduler's acquire, and fills the
// ring. The scheduler works a segment ahead, since one poll and its fence take longer than the ring
// can cover. The publisher follows the consumers, and reports each subtile that belongs to an
// output chunk. Nobody in the block waits for it, so its system fence and its posts to a kernel
// queue delay no tile.
//
// Block 0 of a cluster loads all of A, and block 1 all of B, so only block 0 waits for chunks.
// A short tile's stage also holds rows that may not have arrived, or that nothing loaded; they
// reach only sums that are never stored.
//
// In a traced call the loader keeps each segment until it is done with it. The scheduler is then
// not ahead, so the waits and tiles that it records are the worker's.
#pragma once

#include "kernels/cuda/pipeline.cuh"

namespace ferry::cuda {

// One worker's items of work: each is a tile, or one part of it.
template <typename C>
class WorkItems {
 public:
  FERRY_DEVICE WorkItems(const Schedule& schedule, const Split& split, Worker worker)
      : schedule_(schedule), split_(split), tiles_(schedule, worker), worker_(worker) {
    tiles_.draw();
  }

  // Returns false past the last.
  FERRY_DEVICE bool next() {
    k_begin = slot = 0;
    k_end = schedule_.k;
    const int32_t whole = tiles_.drawn();  // its number among the tiles that are not split
    int32_t index = whole + (whole < split_.first ? 0 : split_.count);
    bool idle = false;
    if (whole < split_.first || parts_taken_ == split_.most_parts) {
      tiles_.draw();
    } else {
      take_part();
      const int among_split = split_.parts > 2 ? slot / split_.parts : slot;
      idle = among_split >= split_.count;
      index = split_.first + lesser(among_split, split_.count - 1);
    }
    if ((idle && !split_.followed) || !tiles_.find(index, tile)) return false;
    if (idle) tile.rows = 0;
    return true;
  }

  Tile tile;  // without rows, it only keeps the worker in step
  int32_t k_begin, k_end;
  int slot;  // of the Partials, for a part

 private:
  FERRY_DEVICE void take_part() {
    const int own = worker_.index, count = split_.count;
    slot = own;
    if (split_.parts > 2) {
      const int32_t part = own % split_.parts, steps = steps_along_k(schedule_, C::kInput);
      k_begin = steps * part / split_.parts * C::kStepK;
      k_end = lesser(steps * (part + 1) / split_.parts * C::kStepK, schedule_.k);
    } else if (own < count) {
      k_begin = split_.helped * C::kStepK;
      parts_taken_ = split_.most_parts - 1;
    } else {
      k_end = split_.helped * C::kStepK;
      slot = own - count + parts_taken_ * (worker_.count - count);
    }
    ++parts_taken_;
  }

  const Schedule& schedule_;
  const Split& split_;
  TileSource tiles_;
  Worker worker_;
  int parts_taken_ = 0;
};

// Calls visit(box, row, column) for each box of B in one K step.
template <typename C, typename Visit>
FERRY_DEVICE void for_boxes_of_b(int32_t column, int32_t k, Visit visit) {
#pragma unroll
  for (int box = 0; box < C::kBoxesOfB; ++box) {
    visit(box, C::kRowsAlongN ? k : column, C::kRowsAlongN ? column + box * C::kStepK : k);
  }
}

template <typename C>
FERRY_DEVICE void run_scheduler(const GemmArgs& args, const Split& split, SegmentSlot& segment_slot,
                                Worker worker) {
  const int block = blockIdx.x % C::kBlocks;
  const bool traced = args.log != nullptr && block == 0;
  uint32_t parity = 1;  // of the latest post
  const auto await_taken = [&] {
    ptx::barrier_wait(ptx::shared_address(&segment_slot.taken), parity);
  };
  const auto post = [&](const Segment& segment) {
    await_taken();
    segment_slot.segment = segment;
    ptx::barrier_arrive(ptx::shared_address(&segment_slot.posted));
    parity ^= 1;
  };

  ChunkWaiter waiter(args, worker.index);
  for (WorkItems<C> work(args.schedule, split, worker); work.next();) {
    const Tile& tile = work.tile;
    const Subtile subtile = subtile_of<C>(
        tile, block * C::kBlockM, 0, ceil_div(work.k_end - work.k_begin, C::kStepK), work.slot);
    uint64_t begin = 0;
    for (int32_t k = work.k_begin; k < work.k_end;) {
      ChunkWaiter::Readable readable{args.schedule.k, false};
      if (block == 0 && tile.rows > 0) readable = waiter.await_column(tile, k);
      if (traced && k == work.k_begin) begin = now_ticks();
      const Source source = source_of(args, tile, k);
      const int32_t k_end = lesser(lesser(source.k_end, readable.k_end), work.k_end);
      post({subtile, k, k_end, map_of(source.buffer), source.row, source.column, k == work.k_begin,
            k_end == work.k_end, readable.acquired});
      k = k_end;
      if (traced) await_taken();
    }
    if (traced && tile.rows > 0 && work.k_end == args.schedule.k)
      record_tile(args, worker.index, tile, begin);
  }
  post({{kNoSubtile}});
  if (block == 0) finish_waiting(args, worker.count);
}

// Issues this block's share of each K step of one segment. Each block then receives whole stages.
template <typename C>
class StepLoader {
 public:
  FERRY_DEVICE StepLoader(const TensorMaps& maps, const Segment& segment)
      : maps_(maps), segment_(segment) {
    uint32_t rows = 0;
#pragma unroll 1
    for (int i = 0; i < maps.piece_count; ++i) {
      if (maps.pieces[i].subtile_row != segment.subtile.row) continue;
      if (rows == 0) first_piece_ = i;
      end_piece_ = i + 1;
      rows += maps.a_rows[kFirstPiece + i];
    }
    bytes_ = (rows > 0 ? rows : maps.a_rows[segment.map]) * kRowBytes + C::kBBytes;
  }

  FERRY_DEVICE void load(const Stage<C>& stage, int32_t k) const {
    constexpr uint16_t kBoth = 0b11;
    const uint32_t a = ptx::shared_address(stage.data()), full = stage.full();
    ptx::barrier_expect(full, bytes_);
    if (blockIdx.x % C::kBlocks == 0) {
      load_a(a, k, full);
      if constexpr (C::kBlocks > 1) return;
    }
    for_boxes_of_b<C>(segment_.subtile.column, k, [&](int box, int32_t row, int32_t column) {
      const uint32_t b = a + C::kABytes + box * C::kBoxBytes;
      if constexpr (C::kBlocks > 1) {
        ptx::multicast_box(b, maps_.b, row, column, full, kBoth);
      } else {
        ptx::load_box(b, maps_.b, row, column, full, maps_.b_passes);
      }
    });
  }

 private:
  FERRY_DEVICE void load_a(uint32_t a, int32_t k, uint32_t full) const {
    constexpr uint16_t kSecond = 0b10;
    if (end_piece_ == 0) {
      const CUtensorMap& map = maps_.a[segment_.map];
      const int32_t row = segment_.subtile.row - segment_.row, column = k - segment_.column;
      ptx::load_box(a, map, row, column, full);
      if constexpr (C::kBlocks > 1)
        ptx::multicast_box(a, map, row + C::kBlockM, column, full, kSecond);
      return;
    }
#pragma unroll 1
    for (int i = first_piece_; i < end_piece_; ++i) {
      ptx::load_box(a + maps_.pieces[i].down * kRowBytes, maps_.a[kFirstPiece + i], 0, k, full);
    }
  }

  const TensorMaps& maps_;
  const Segment& segment_;
  int first_piece_ = 0, end_piece_ = 0;
  uint32_t bytes_;
};

// Sends for a block's first operands while it sets itself up. Their translations and the memory's
// latency then overlap with finding and awaiting the tile. Rows that arrive later overwrite these
// in the L2 cache, which is where all of the device's memory is read and written.
template <typename C>
FERRY_DEVICE void prefetch_first_step(const TensorMaps& maps, const GemmArgs& args,
                                      const Split& split) {
  const Worker worker{static_cast<int>(blockIdx.x / C::kBlocks),
                      static_cast<int>(gridDim.x / C::kBlocks)};
  WorkItems<C> work(args.schedule, split, worker);
  if (!work.next()) return;
  for_boxes_of_b<C>(work.tile.column, work.k_begin, [&](int /*box*/, int32_t row, int32_t column) {
    ptx::prefetch_box(maps.b, row, column);
  });
  if (reads_peers(args)) return;
  const Source source = source_of(args.schedule, Reach::kNothing, work.tile, work.k_begin);
  ptx::prefetch_box(maps.a[map_of(source.buffer)], work.tile.row - source.row, work.k_begin);
}

// Until the first segment is posted, brings its B into the L2 cache at about the memory's pace.
// So the wait for the handshake and the first chunk costs a problem of few rows little.
template <typename C>
FERRY_DEVICE void prefetch_b(const TensorMaps& maps, const GemmArgs& args, const Split& split,
                             Shared<C>& shared) {
  constexpr int kSteps = (192 << 10) / C::kBBytes;  // of all blocks, half of the cache
  constexpr int kPaceNs = C::kBBytes / 32;
  const uint32_t posted = ptx::shared_address(&shared.segment_slot.posted);
  WorkItems<C> work(args.schedule, split, shared.worker(args, C::kBlocks));
  if (!work.next()) return;
  const int32_t k_end = lesser(work.k_end, work.k_begin + kSteps * C::kStepK);
#pragma unroll 1
  for (int32_t k = work.k_begin; k < k_end && !ptx::barrier_test(posted, 0); k += C::kStepK) {
    for_boxes_of_b<C>(work.tile.column, k, [&](int /*box*/, int32_t row, int32_t column) {
      ptx::prefetch_box(maps.b, row, column);
    });
    __nanosleep(kPaceNs);
  }
}

template <typename C>
FERRY_DEVICE void run_loader(const TensorMaps& maps, const GemmArgs& args, const Split& split,
                             Shared<C>& shared) {
  const uint32_t taken = ptx::shared_address(&shared.segment_slot.taken);
  const bool traced = args.log != nullptr;
  if (C::kBlocks == 1 && args.schedule.chunk_count > 0) prefetch_b(maps, args, split, shared);
  Stage<C> stage(shared);
  for (uint32_t parity = 0;; parity ^= 1) {
    ptx::barrier_wait(ptx::shared_address(&shared.segment_slot.posted), parity);
    const Segment segment = shared.segment_slot.segment;
    if (segment.subtile.row == kNoSubtile) break;
    if (!traced) ptx::barrier_arrive(taken);
    if (segment.acquired) ptx::fence_async_global();

    const StepLoader<C> steps(maps, segment);
#pragma unroll 1
    for (int32_t k = segment.k_begin; k < segment.k_end; k += C::kStepK) {
      stage.await_room();
      if (segment.opens && k == segment.k_begin) stage.subtile() = segment.subtile;
      steps.load(stage, k);
      stage.advance();
    }
    if (traced && segment.closes) stage.previous().await_release();
    if (traced) ptx::barrier_arrive(taken);
  }
  stage.await_room();
  stage.subtile().row = kNoSubtile;
  ptx::barrier_arrive(stage.full());
}

template <typename C>
FERRY_DEVICE void run_publisher(const GemmArgs& args, const Shared<C>& shared, Worker worker) {
  uint32_t subtiles = 0;
  for (TileSource tiles(args.schedule, worker); in_output_chunk(args.schedule, tiles.draw());) {
    shared.await_stored(++subtiles);
    publish_tile(args, tiles.drawn(), C::kBlocks);
  }
}

}  // namespace ferry::cuda
