// The GEMM for operands that TMA cannot take. Eight producer warps fill the ring with ordinary
// loads, in the layout that TMA would give it, so the consumers are the same.
//
// It serves every tile shape: each block is a worker, and takes a tile's subtiles in turn. Its
// first producer thread draws tiles and waits for chunks, and a barrier orders the other producers'
// loads after its acquire. Registers allow no further warp, so that thread also publishes each tile
// of an output chunk, before it goes on to the next.
#include "kernels/cuda/consumer.cuh"

namespace ferry::cuda {
namespace {

constexpr int kProducerWarps = 8;
constexpr int kProducers = kProducerWarps * kWarp;
constexpr int kSubtileSize = 128;
constexpr int kThreads = kSubtileSize / kWarpRows * kWarp + kProducers;

// One producer thread's share of kRows rows of a stage: four bytes of every eighth row.
template <int kRows, int kBytes>
class Box {
 public:
  // What lies past `rows` or `columns` is zero.
  FERRY_DEVICE void load(ConstMatrixView from, int32_t rows, int32_t columns) {
    const int32_t column = kElements * lane();
    const std::byte* source = from.at(warp(), column);
    int32_t heights[kElements];
#pragma unroll
    for (int j = 0; j < kElements; ++j) heights[j] = column + j < columns ? rows - warp() : 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i, source += kProducerWarps * from.pitch()) {
      const auto element = [&](int j) {
        return load_if(i * kProducerWarps < heights[j], source + j * kBytes);
      };
      low_[i] = element(0);
      high_[i] = element(kElements / 2);
      if constexpr (kBytes == 1) {
        low_[i] |= element(1) << 8;
        high_[i] |= element(3) << 8;
      }
    }
  }

  FERRY_DEVICE void store(std::byte* box) const {
    std::byte* target = box + swizzled(warp(), lane() / 4) + lane() % 4 * 4;
#pragma unroll
    for (int i = 0; i < kCount; ++i, target += kProducerWarps * kRowBytes) {
      *reinterpret_cast<uint32_t*>(target) = __byte_perm(low_[i], high_[i], 0x5410);
    }
  }

  static FERRY_DEVICE int warp() { return threadIdx.x / kWarp % kProducerWarps; }

 private:
  static constexpr int kCount = kRows / kProducerWarps, kElements = 4 / kBytes;
  static FERRY_DEVICE int lane() { return threadIdx.x % kWarp; }

  // Spelled out, so that it can never become a non-coherent load.
  static FERRY_DEVICE uint32_t load_if(bool wanted, const std::byte* address) {
    uint32_t value = 0;
    if constexpr (kBytes == 1) {
      asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u8 %0, [%1]; }"
                   : "+r"(value)
                   : "l"(address), "r"(uint32_t{wanted})
                   : "memory");
    } else {
      asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u16 %0, [%1]; }"
                   : "+r"(value)
                   : "l"(address), "r"(uint32_t{wanted})
                   : "memory");
    }
    return value;
  }

  uint32_t low_[kCount], high_[kCount];
};

template <typename C>
class Producer {
  template <int kRows>
  using BoxOf = Box<kRows, element_bytes(C::kInput)>;

 public:
  FERRY_DEVICE Producer(const GemmArgs& args, Shared<C>& shared)
      : args_(args),
        shared_(shared),
        waiter_(args, shared.worker(args)),
        stage_(shared),
        scales_(args, shared) {}

  FERRY_DEVICE void run(const Batches& batches) {
    TileSource source(args_, batches, shared_.worker(args_));
    TileOrder order(args_.schedule);
    const int32_t steps = count_steps();
    uint32_t subtiles = 0;
    for (;;) {
      const int32_t index = ask_leader([&] { return source.draw(); });
      if (index == kNoItem) break;
      Tile tile;
      order.find(index, tile);
      const bool traced = args_.log != nullptr && leads();
      if (traced) waiter_.await_column(tile, 0);
      const uint64_t begin = traced ? now_ticks() : 0;
      const int high = ceil_div(tile.rows, kSubtileSize),
                wide = ceil_div(tile.columns, kSubtileSize);
      for (int i = 0; i < high * wide; ++i, ++subtiles) {
        const int32_t down = i % high * kSubtileSize, across = i / high * kSubtileSize;
        fill_subtile(tile,
                     {tile.row + down, tile.column + across, lesser(tile.rows - down, kSubtileSize),
                      lesser(tile.columns - across, kSubtileSize), 0, steps});
      }
      if (traced) {
        stage_.previous().await_release();
        record_tile(args_, shared_.worker(args_), tile, begin);
      }
      if (leads() && in_output_chunk(args_.schedule, index)) {
        shared_.await_stored(subtiles);
        publish_tile(args_, index);
      }
    }
    stage_.await_room();
    if (leads()) stage_.subtile().row = kNoSubtile;
    ptx::barrier_arrive(stage_.full());
    if (leads()) finish_waiting(args_, batches.workers);
  }

 private:
  static FERRY_DEVICE bool leads() { return threadIdx.x == kThreads - kProducers; }

  // What the first producer thread gets from ask(), for all of them.
  template <typename Ask>
  FERRY_DEVICE int32_t ask_leader(Ask ask) {
    int32_t& word = shared_.segment_slot.segment.k_end;
    if (leads()) word = ask();
    ptx::sync_some<kProducers>();
    const int32_t answer = word;
    ptx::sync_some<kProducers>();
    return answer;
  }

  FERRY_DEVICE bool cuts_steps() const { return C::kScaled && args_.a_span == ScaleSpan::kOwner; }

  // Where the step after the one from `k` on starts. A step has one scale for each row, so it ends
  // early where another rank's columns begin.
  FERRY_DEVICE uint32_t after(uint32_t k) const {
    if (!cuts_steps()) return k + C::kStepK;
    const Schedule& s = args_.schedule;
    return lesser<uint32_t>(k / C::kStepK * C::kStepK + C::kStepK, s.edges[owner_of(s, k) + 1]);
  }

  FERRY_DEVICE int32_t count_steps() const {
    if (!cuts_steps()) return steps_along_k(args_.schedule, C::kInput);
    int32_t steps = 0;
    for (uint32_t k = 0; k < args_.schedule.k; k = after(k)) ++steps;
    return steps;
  }

  FERRY_DEVICE int32_t depth_at(int32_t k) const {
    return (cuts_steps() ? after(k) : args_.schedule.k) - k;
  }

  FERRY_DEVICE void fill_subtile(Tile tile, const Subtile& subtile) {
    tile.from_input = is_input(args_.schedule, subtile.row);
    for (uint32_t k = 0; k < args_.schedule.k;) {
      const int32_t arrived = ask_leader([&] { return waiter_.await_column(tile, k).k_end; });
      const Source source = source_of(args_, tile, k);
      const uint32_t k_end = lesser(arrived, source.k_end);
      ConstMatrixView a = view_of_a(args_, C::kInput, source, subtile.row, k);
#pragma unroll 1
      for (; k < k_end; a = a.from(0, after(k) - k), k = after(k)) fill_stage(subtile, a, k);
    }
  }

  FERRY_DEVICE void fill_stage(const Subtile& subtile, ConstMatrixView a, int32_t k) {
    const int32_t depth = depth_at(k);
    BoxOf<kSubtileSize> a_box;
    BoxOf<kSubtileSize / C::kBoxesOfB> b_boxes[C::kBoxesOfB];
    const bool mixed = is_mixed(subtile);
    a_box.load(a, mixed ? 0 : subtile.rows, depth);
#pragma unroll
    for (int i = 0; i < C::kBoxesOfB; ++i) {
      const int32_t across = C::kRowsAlongN ? i * C::kStepK : 0;
      const int32_t columns = subtile.columns / C::kProducts - across;
      const ConstMatrixView b =
          view_of_b<typename C::Epilogue>(args_, C::kInput, C::kLayout, subtile.column, k, i)
              .from(0, across);
      b_boxes[i].load(b, C::kRowsAlongN ? depth : columns, C::kRowsAlongN ? columns : depth);
    }

    stage_.await_room();
    if (k == 0 && leads()) stage_.subtile() = subtile;
    if (BoxOf<kSubtileSize>::warp() == 0) scales_.load(stage_, subtile, k == 0, k, k, k + 1);
    a_box.store(stage_.data());
#pragma unroll
    for (int i = 0; i < C::kBoxesOfB; ++i)
      b_boxes[i].store(stage_.data() + C::kLeftBytes + i * C::kBoxBytes);
    if (mixed) fill_mixed_rows(subtile, k);
    ptx::fence_async_shared();
    ptx::barrier_arrive(stage_.full());
    stage_.advance();
  }

  FERRY_DEVICE bool is_mixed(const Subtile& subtile) const {
    const Schedule& s = args_.schedule;
    const auto crosses = [&](int32_t row) {
      return row > subtile.row && row < subtile.row + subtile.rows;
    };
    return s.mixes_rows && (crosses(s.input_begin) || crosses(s.input_end));
  }

  // Each thread overwrites the zeros that it has just stored.
  FERRY_DEVICE void fill_mixed_rows(const Subtile& subtile, int32_t k) const {
    const Schedule& s = args_.schedule;
#pragma unroll 4
    for (int down = 0; down < subtile.rows; down += kProducerWarps) {
      const int32_t row = subtile.row + down + BoxOf<kProducerWarps>::warp();
      const Source source =
          is_input(s, row) ? Source{kFromInput, s.input_begin} : Source{kFromGathered};
      BoxOf<kProducerWarps> rows;
      rows.load({view_of_a(args_, C::kInput, source, row, k).data, 0, C::kInput},
                subtile.rows - down, depth_at(k));
      rows.store(stage_.data() + down * kRowBytes);
    }
  }

  const GemmArgs& args_;
  Shared<C>& shared_;
  ChunkWaiter waiter_;
  Stage<C> stage_;
  ScaleLoader<C> scales_;
};

template <typename C>
__global__ __launch_bounds__(kThreads,
                             1) void unaligned_gemm(const __grid_constant__ Batches batches,
                                                    const __grid_constant__ GemmArgs args) {
  Shared<C>& shared = Shared<C>::set_up(args, kProducers);
  const int warp = warp_index();
  if (shared.moves(args)) {
    run_mover(args.watch, args.movers, shared.role.index, threadIdx.x, kThreads);
  }
  if (warp < C::kConsumerWarps) {
    consume<false>(args, {}, shared, warp, args.schedule.output_chunk_count > 0);
  } else {
    Producer<C>(args, shared).run(batches);
  }
  __syncwarp();
  hand_over(args, shared);
}

template <typename C>
Entry entry_of() {
  return {reinterpret_cast<const void*>(&unaligned_gemm<C>), kThreads, sizeof(Shared<C>)};
}

template <typename Epilogue>
using Fp8Config = Config<kSubtileSize, kSubtileSize, 1, Fp8Variant<Epilogue, false>, 32, true>;

}  // namespace

Entry unaligned_entry(size_t variant) {
  return for_each_variant([]<typename Variant>(Variant) {
    return entry_of<Config<kSubtileSize, kSubtileSize, 1, Variant>>();
  })[variant];
}

Entry unaligned_fp8_entry(bool swiglu) {
  return swiglu ? entry_of<Fp8Config<Swiglu>>() : entry_of<Fp8Config<ScaleAndBias>>();
}

}  // namespace ferry::cuda
