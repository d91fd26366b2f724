// The producer of the TMA kernel: four warps of each block, of which one thread each acts.
//
// The scheduler draws items, waits for chunks, acquires them, and posts segments. The loader takes
// each segment, orders its TMA loads after the scheduler's acquire, and fills the ring. The
// scheduler works ahead, since a draw, a poll and its fence take longer than the ring can cover;
// but only by that long, so that items go to the workers that will be free first. The publisher
// follows the consumers, and reports each subtile that belongs to an output chunk. It may fall
// several behind, so its system fence and its posts to a kernel queue delay no tile. The fourth
// warp prefetches.
//
// Block 0 of a cluster loads all of A, and block 1 all of B, so only block 0 draws and waits.
// A short tile's stage also holds rows that may not have arrived, or that nothing loaded; they
// reach only sums that are never stored.
//
// In a traced call the loader keeps each segment until it is done with it. The scheduler is then
// not ahead, so the waits and tiles that it records are the worker's.
#pragma once

#include "kernels/cuda/scaling.cuh"

namespace ferry::cuda {

// What the item of some number is.
struct Item {
  int32_t index;  // of its tile
  int32_t k_begin, k_end;
  int slot;  // of the Partials, for a part
};

template <typename C>
FERRY_DEVICE Item item_of(const Schedule& schedule, const Split& split, int32_t number) {
  const int32_t place = number - split.first, k = schedule.k;
  if (place < 0) return {number, 0, k};
  if (place >= split.count * split.parts) return {number - split.extra_items(), 0, k};
  if (split.parts == 2) {
    const int32_t edge = split.helped * C::kStepK;
    return place < split.count ? Item{number, edge, k, place}
                               : Item{number - split.count, 0, edge, place - split.count};
  }
  const int32_t part = place % split.parts, steps = steps_along_k(schedule, C::kInput);
  return {split.first + place / split.parts, steps * part / split.parts * C::kStepK,
          lesser(steps * (part + 1) / split.parts * C::kStepK, k), place};
}

// The part of `tile` that this block of its worker computes.
template <typename C>
FERRY_DEVICE Subtile subtile_of(const Tile& tile, int block, int32_t steps, int slot) {
  const int32_t down = block * C::kBlockM;
  const int32_t rows = C::kBlocks > 1 ? lesser(tile.rows - down, C::kBlockM) : tile.rows;
  return {tile.row + down, tile.column, rows, tile.columns, slot, steps};
}

// The boxes of B that hold some columns of a tile.
template <typename C>
class BoxesOfB {
 public:
  FERRY_DEVICE BoxesOfB(const TensorMaps& maps, const Schedule& schedule, int32_t column,
                        int32_t columns)
      : columns_(columns) {
    const PairColumn at = locate_b<typename C::Epilogue>(schedule, column, 0);
    maps_ = (C::kRowsAlongN || columns == schedule.tile_n ? maps.b : maps.short_b) + at.pair;
    column_ = at.column;
  }

  // In one K step.
  FERRY_DEVICE uint32_t bytes() const {
    return (C::kRowsAlongN ? round_up(columns_, C::kStepK) : columns_) * kRowBytes;
  }

  // Calls visit(box, map, row, column) for each of one K step.
  template <typename Visit>
  FERRY_DEVICE void each(int32_t k, Visit visit) const {
#pragma unroll
    for (int box = 0; box < C::kBoxesOfB; ++box) {
      if constexpr (C::kRowsAlongN) {
        if (box > 0 && box * C::kStepK >= columns_) break;
        visit(box, *maps_, k, column_ + box * C::kStepK);
      } else {
        visit(box, maps_[box], column_, k);
      }
    }
  }

 private:
  const CUtensorMap* maps_;  // one for each product
  int32_t column_, columns_;
};

// The scheduler's general way to its first segment takes 2 us. So while the block sets itself up,
// one thread tries for an item that needs nothing but its place.
template <typename C>
FERRY_DEVICE void draw_opening(const GemmArgs& args, const Split& split, const Batches& batches,
                               Shared<C>& shared) {
  const bool plain =
      C::kBlocks == 1 && args.movers.groups == 0 && args.log == nullptr && !reads_peers(args);
  const int32_t number = plain ? draw_at_once(args, batches, blockIdx.x) : kNoItem;
  shared.opening = number;
  if (number == kNoItem) return;
  const Item item = item_of<C>(args.schedule, split, number);
  Tile tile;
  TileOrder(args.schedule).find(item.index, tile);
  const Source from = source_of(args.schedule, Reach::kNothing, tile, item.k_begin);
  shared.segment_slot.segment = {
      subtile_of<C>(tile, 0, ceil_div(item.k_end - item.k_begin, C::kStepK), item.slot),
      item.k_begin,
      item.k_end,
      map_of(from.buffer),
      from.row,
      from.column,
      true,
      true};
}

template <typename C>
FERRY_DEVICE void run_scheduler(const GemmArgs& args, const Split& split, const Batches& batches,
                                Shared<C>& shared) {
  const int block = blockIdx.x % C::kBlocks, worker = shared.worker(args);
  const bool traced = args.log != nullptr && block == 0;
  SegmentSlot& segment_slot = shared.segment_slot;
  uint32_t parity = 0;  // of the next segment to be taken
  const auto post = [&](const Segment& segment) {
    segment_slot.segment = segment;
    ptx::barrier_arrive(ptx::shared_address(&segment_slot.posted));
  };
  const auto await_taken = [&] {
    ptx::barrier_wait(ptx::shared_address(&segment_slot.taken), parity);
    parity ^= 1;
  };

  const bool opened = shared.opening != kNoItem;
  if (opened) {
    if (args.schedule.output_chunk_count > 0) shared.to_publisher.send(0, shared.opening);
    await_taken();
  }
  TileSource source(args, batches, worker, opened);
  TileOrder order(args.schedule);
  ChunkWaiter waiter(args, worker);
  for (uint32_t count = opened ? 1 : 0;; ++count) {
    const int32_t number = block == 0 ? source.draw() : shared.from_partner.receive(count);
    if constexpr (C::kBlocks > 1) {
      if (block == 0) ptx::in_block(shared.from_partner, 1).send(count, number);
    }
    if (args.schedule.output_chunk_count > 0) shared.to_publisher.send(count, number);
    if (number == kNoItem) break;

    const Item item = item_of<C>(args.schedule, split, number);
    Tile tile;
    order.find(item.index, tile);
    const Subtile subtile =
        subtile_of<C>(tile, block, ceil_div(item.k_end - item.k_begin, C::kStepK), item.slot);
    uint64_t begin = 0;
    for (int32_t k = item.k_begin; k < item.k_end;) {
      ChunkWaiter::Readable readable{args.schedule.k, false};
      if (block == 0) readable = waiter.await_column(tile, k);
      if (traced && k == item.k_begin) begin = now_ticks();
      const Source from = source_of(args, tile, k);
      const int32_t k_end = lesser(lesser(from.k_end, readable.k_end), item.k_end);
      post({subtile, k, k_end, map_of(from.buffer), from.row, from.column, k == item.k_begin,
            k_end == item.k_end, readable.acquired});
      await_taken();
      k = k_end;
    }
    if (traced && item.k_end == args.schedule.k) record_tile(args, worker, tile, begin);
  }
  post({{kNoSubtile}});
  if (block == 0) finish_waiting(args, batches.workers);
}

// Issues this block's share of each K step of one segment. Each block then receives whole stages.
template <typename C>
class StepLoader {
 public:
  FERRY_DEVICE StepLoader(const TensorMaps& maps, const Schedule& schedule, const Segment& segment)
      : maps_(maps),
        b_(maps, schedule, segment.subtile.column, segment.subtile.columns),
        policy_(ptx::cache_policy(maps.b_passes)),
        a_offset_(C::swaps(schedule) ? C::kLeftBytes : 0),
        map_(segment.map),
        row_(segment.subtile.row - segment.row),
        column_(segment.column) {
    uint32_t rows = 0;
#pragma unroll 1
    for (int i = 0; i < maps.piece_count; ++i) {
      if (maps.pieces[i].subtile_row != segment.subtile.row) continue;
      if (rows == 0) map_ = kFirstPiece + i;
      more_pieces_ = kFirstPiece + i - map_;
      row_ = 0;
      rows += maps.a_rows[kFirstPiece + i];
    }
    bytes_ = (rows > 0 ? rows : maps.a_rows[map_]) * kRowBytes + b_.bytes();
  }

  // The producer's arrival at the stage, before load() or after it.
  FERRY_DEVICE void arrive(const Stage<C>& stage) const {
    ptx::barrier_expect(stage.full(), bytes_);
  }

  FERRY_DEVICE void load(const Stage<C>& stage, int32_t k) const {
    constexpr uint16_t kBoth = 0b11;
    const uint32_t data = ptx::shared_address(stage.data()), full = stage.full();
    if (C::kBlocks == 1 || blockIdx.x % C::kBlocks == 1) {
      b_.each(k, [&](int box, const CUtensorMap& map, int32_t row, int32_t column) {
        const uint32_t b = data + C::kLeftBytes - a_offset_ + box * C::kBoxBytes;
        if constexpr (C::kBlocks > 1) {
          ptx::multicast_box(b, map, row, column, full, kBoth);
        } else {
          ptx::load_box(b, map, row, column, full, policy_);
        }
      });
    }
    if (blockIdx.x % C::kBlocks == 0) load_a(data + a_offset_, k - column_, full);
  }

 private:
  FERRY_DEVICE void load_a(uint32_t a, int32_t column, uint32_t full) const {
    constexpr uint16_t kSecond = 0b10;
    ptx::load_box(a, maps_.a[map_], row_, column, full);
    if constexpr (C::kBlocks > 1) {
      ptx::multicast_box(a, maps_.a[map_], row_ + C::kBlockM, column, full, kSecond);
    }
#pragma unroll 1
    for (int map = map_ + 1; map <= map_ + more_pieces_; ++map) {
      const int32_t down = maps_.pieces[map - kFirstPiece].down;
      ptx::load_box(a + down * kRowBytes, maps_.a[map], 0, column, full);
    }
  }

  const TensorMaps& maps_;
  BoxesOfB<C> b_;
  uint64_t policy_;
  uint32_t a_offset_;          // in a stage
  int map_, more_pieces_ = 0;  // which have the maps that follow
  int32_t row_, column_;       // of that map, where the subtile starts; of A, where the map does
  uint32_t bytes_;
};

// While the block draws and awaits its first item, this sends for the operands of the item of its
// own number, whoever gets that: the first K step of A, and B at about the memory's pace. So the
// wait for the handshake and the first chunk costs a problem of few rows little. Rows that arrive
// later overwrite these in the L2 cache, which is where all of the device's memory is read and
// written.
template <typename C>
FERRY_DEVICE void prefetch_first_item(const TensorMaps& maps, const GemmArgs& args,
                                      const Split& split, Shared<C>& shared) {
  constexpr int kBytes = 192 << 10;  // of all blocks, half of the cache
  const Item item = item_of<C>(args.schedule, split, shared.worker(args));
  Tile tile;
  if (!TileOrder(args.schedule).find(item.index, tile)) return;
  if (!reads_peers(args)) {
    const Source source = source_of(args.schedule, Reach::kNothing, tile, item.k_begin);
    ptx::prefetch_box(maps.a[map_of(source.buffer)], tile.row - source.row, item.k_begin);
  }
  const uint32_t posted = ptx::shared_address(&shared.segment_slot.posted);
  const BoxesOfB<C> b(maps, args.schedule, tile.column, tile.columns);
  const int32_t k_end = lesser<int32_t>(item.k_end, item.k_begin + kBytes / b.bytes() * C::kStepK);
#pragma unroll 1
  for (int32_t k = item.k_begin; k < k_end && !ptx::barrier_test(posted, 0); k += C::kStepK) {
    b.each(k, [](int /*box*/, const CUtensorMap& map, int32_t row, int32_t column) {
      ptx::prefetch_box(map, row, column);
    });
    __nanosleep(b.bytes() / 32);
  }
}

// The whole warp runs this, which keeps the loop in uniform registers, and one lane acts.
template <typename C>
FERRY_DEVICE void run_loader(const TensorMaps& maps, const GemmArgs& args, Shared<C>& shared) {
  // The next item is drawn when about 4 us of this one's loads are left.
  constexpr int32_t kLead = ceil_div(6 * 128 * 256, C::kBlockM * C::kBlockN) * C::kStepK;
  const uint32_t taken = ptx::shared_address(&shared.segment_slot.taken);
  const bool traced = args.log != nullptr, acts = ptx::elect_one();
  Stage<C> stage(shared);
  ScaleLoader<C> scales(args, shared);
  // The opening segment was not posted, so it has the parity that a new barrier has ended.
  uint32_t parity = __any_sync(~0U, shared.opening != kNoItem) ? 1 : 0;
  for (;; parity ^= 1) {
    ptx::barrier_wait(ptx::shared_address(&shared.segment_slot.posted), parity);
    const Segment segment = of_first_lane(shared.segment_slot.segment);
    if (segment.subtile.row == kNoSubtile) break;
    if (segment.acquired) ptx::fence_async_global();
    stage.await_room();
    if (segment.opens && acts) stage.subtile() = segment.subtile;

    const StepLoader<C> steps(maps, args.schedule, segment);
    int32_t k = segment.k_begin;
#pragma unroll 1
    for (int32_t end = segment.closes ? segment.k_end - kLead : k;; end = segment.k_end) {
#pragma unroll 1
      for (; k < end; k += C::kStepK, stage.advance()) {
        stage.await_room();
        if constexpr (C::kScaled) {  // the operands are under way while it asks for their scales
          if (acts) steps.load(stage, k);
          __syncwarp();
          scales.load(stage, segment.subtile, segment.opens, segment.k_begin, k, segment.k_end);
          if (acts) steps.arrive(stage);
        } else if (acts) {
          steps.arrive(stage);
          steps.load(stage, k);
        }
      }
      if (end == segment.k_end) break;
      if (!traced && acts) ptx::barrier_arrive(taken);
      __syncwarp();
    }
    if (traced && segment.closes) stage.previous().await_release();
    if (traced && acts) ptx::barrier_arrive(taken);
    __syncwarp();
  }
  stage.await_room();
  if (acts) {
    stage.subtile().row = kNoSubtile;
    ptx::barrier_arrive(stage.full());
  }
}

// A tile that is not split stands for as many parts as one that is has.
template <typename C>
FERRY_DEVICE void run_publisher(const GemmArgs& args, const Split& split, Shared<C>& shared) {
  for (uint32_t count = 0;; ++count) {
    const int32_t number = shared.to_publisher.receive(count);
    if (number == kNoItem) return;
    const Item item = item_of<C>(args.schedule, split, number);
    if (!in_output_chunk(args.schedule, item.index)) continue;
    shared.await_stored(count + 1);
    const bool whole = item.k_end - item.k_begin == args.schedule.k;
    publish_tile(args, item.index, whole ? split.parts : 1, split.parts * C::kBlocks);
  }
}

}  // namespace ferry::cuda
