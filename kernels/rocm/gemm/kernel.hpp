// The persistent GEMM, one kernel for all tiles. Each workgroup draws items (items.hpp) until none
// is left, and a mover first copies.
//
// Thread 0 alone draws, polls and acquires. A workgroup barrier then publishes how far along K the
// tile may be read, and the main loop runs over that range without loading ahead of it. So polling,
// fences and fault reports all stay outside the main loop.
//
// Engines read behind the L2 cache, and each XCD has its own. So after an output chunk's tile,
// every wave waits for its stores, and behind a barrier thread 0 counts the tile. It first writes
// the cache back, unless those stores went through it. No sums are live by then, nor in a mover, so
// neither competes with the main loop for registers.
#pragma once

#include "kernels/rocm/gemm/launch.hpp"
#include "kernels/rocm/gemm/product.hpp"
#include "kernels/rocm/gemm/split_k.hpp"
#include "kernels/rocm/gemm/store.hpp"

namespace ferry::rocm {

// The kernel's parameter, where the runtime put it, at an address that the compiler must take to be
// new. So it is never copied to scratch memory, and each phase loads the fields that it needs
// rather than keeping them all in scalar registers, which would overflow.
FERRY_DEVICE const Launch& fresh_launch() {
  auto segment = __builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(segment));
  return *(const Launch*)segment;  // no C++ cast leaves an address space
}
FERRY_DEVICE const GemmArgs& fresh_args() { return fresh_launch().args; }

// For a TileSource. Workgroups are dealt to XCDs in turn; if not, that costs only speed.
struct XcdCounters {
  static constexpr uint64_t kPatienceTicks = kPatience / 10;  // the clock runs at 100 MHz

  FERRY_DEVICE static int32_t draw(const GemmArgs& args, const Batches& batches, int b) {
    const auto xcds = static_cast<uint32_t>(fresh_launch().xcds);
    return draw_near(*args.watch.control, batches, b, __builtin_amdgcn_workgroup_id_x() % xcds,
                     xcds);
  }
  FERRY_DEVICE static void reset(Control& control, int b) {
    for (auto& drawn : control.drawn_by_xcd) store_relaxed(&drawn[b], 0U);
  }
};

// What thread 0 gets from ask(), for every thread. The panels can fill LDS, so the answer borrows
// their first word.
template <typename Ask>
FERRY_DEVICE int32_t ask_first_thread(char* lds, Ask ask) {
  auto* const word = reinterpret_cast<int32_t*>(lds);
  if (fresh_thread_index() == 0) *word = ask();
  sync_workgroup();
  const int32_t answer = uniform(*word);
  sync_workgroup();
  return answer;
}

// Waits for column `k` of the tile's rows, and returns the end of the columns that may be read.
FERRY_DEVICE int32_t await_columns(ChunkWaiter& waiter, const Tile& tile, int32_t k, char* lds) {
  const GemmArgs& args = fresh_args();
  const bool is_own = tile.from_input && args.reach != Reach::kReadsColumns;
  if (is_own || args.schedule.chunk_count == 0) return args.schedule.k;
  return ask_first_thread(lds, [&] {
    const ChunkWaiter::Readable readable = waiter.await_column(tile, k);
    if (readable.acquired) finish_acquire();
    return readable.k_end;
  });
}

FERRY_HD TileSize size_of(const Schedule& s) { return {s.tile_m, s.tile_n}; }

// Adds some terms from `k` on, which may be read up to `end`. Returns where it stopped.
template <typename Variant>
FERRY_DEVICE int32_t add_stretch(SumsOf<Variant>& sums, const Tile& tile, int32_t k, int32_t end,
                                 char* lds) {
  const Launch& launch = fresh_launch();
  const GemmArgs& args = launch.args;
  const Source source = source_of(args, tile, k);
  const Operand a{view_of_a(args, Variant::kInput, source, tile.row, k), tile.rows};
  const auto b_of = [&](int product) __attribute__((always_inline)) {
    return view_of_b<typename Variant::Epilogue>(args, Variant::kInput, Variant::kLayout,
                                                 tile.column, k, product);
  };
  Stretch stretch{a, {b_of(0), tile.columns / Variant::kProducts, b_of(Variant::kProducts - 1)}};
  constexpr int32_t kStep = kStepOf<Variant>;
  int32_t depth = lesser(end, source.k_end) - k;
  if constexpr (kTermsOf<Variant> == Terms::kScaledFp8) {
    // An owner's edge may cut a step, whose two parts are then stretches of their own.
    if (args.a_span == ScaleSpan::kOwner) {
      depth = lesser(depth, args.schedule.edges[owner_of(args.schedule, k) + 1] - k);
    }
    if (k % kStep != 0) depth = lesser(depth, kStep - k % kStep);
    stretch.scales = StretchScales::of<typename Variant::Epilogue>(args, tile, k);
  }
  depth = scalar(depth);
  const int32_t steps = scalar(lesser(depth / kStep, launch.most_steps));
  if (scalar(steps) > 0) add_steps<Variant>(sums, args, stretch, steps, lds);
  pin_sums(sums);
  if (scalar(steps) == 0) add_terms<Variant>(sums, args, stretch, depth, lds);
  pin_sums(sums);
  return k + (steps > 0 ? steps * kStep : depth);
}

// Adds the part's terms from its first step to its end, and then those before. Returns when it
// began, if traced.
template <typename Variant>
FERRY_DEVICE uint64_t multiply(SumsOf<Variant>& sums, const Tile& tile, const Part& part,
                               ChunkWaiter& waiter, char* lds) {
  const Schedule& s = fresh_args().schedule;
  constexpr int32_t kStep = kStepOf<Variant>;
  const int32_t begin = part.step_begin * kStep,
                start = scalar(first_step(s, kStep, tile, part) * kStep);
  const int32_t end = scalar(lesser<uint32_t>(part.step_end * uint32_t{kStep}, s.k));
  uint64_t began = 0;
  int32_t k = start;
  do {
    pin_sums(sums);
    const int32_t arrived = await_columns(waiter, tile, k, lds);
    if (k == start && fresh_args().log != nullptr) began = now_ticks();
    k = add_stretch<Variant>(sums, tile, k, lesser(arrived, k < start ? start : end), lds);
    if (k == end) k = begin;
  } while (k != start);
  return began;
}

// Returns whether `sums` are now the whole tile's.
FERRY_DEVICE bool join_parts(auto& sums, const Part& part, char* lds) {
  const Launch& launch = fresh_launch();
  const PartSlots slots(launch.scratch, size_of(launch.args.schedule));
  slots.store(part.first_slot + part.index, sums);
  finish_stores();
  sync_workgroup();
  const int32_t is_last = ask_first_thread(lds, [&] {
    return count_part(&launch.args.watch.control->parts_stored[part.tile - launch.split.first],
                      part.count);
  });
  clear(sums);
#pragma nounroll
  for (int32_t i = 0; i < is_last * part.count; ++i) slots.add(part.first_slot + i, sums);
  pin_sums(sums);
  return is_last != 0;
}

// Flattening reaches only a function's own calls, and Clang would leave these as real ones.
__attribute__((flatten)) FERRY_DEVICE void move_if_mover(char* lds) {
  const Launch& launch = fresh_launch();
  const GemmArgs& args = launch.args;
  if (args.movers.groups == 0) return;
  const int32_t index = ask_first_thread(lds, [&] {
    const Role role = take_role(args, launch.batches.workers - args.movers.groups);
    return role.moves ? role.index : -1;
  });
  if (index >= 0) run_mover(args.watch, args.movers, index, fresh_thread_index(), kGemmThreads);
}

__attribute__((flatten)) FERRY_DEVICE void publish(int32_t index) {
  finish_stores();
  sync_workgroup();
  const GemmArgs& args = fresh_args();
  if (fresh_thread_index() == 0) publish_tile(args, index, 1, 1, is_written_through(args));
}

// A workgroup cannot tell whether its stores are the last, so each that finds a fault spoils all of
// C. Then it counts itself out, and the last to do so ends the round. The first keeps the
// stream back until the queues have finished.
template <typename Variant>
__attribute__((flatten)) FERRY_DEVICE void leave(char* lds) {
  const Launch& launch = fresh_launch();
  const GemmArgs& args = launch.args;
  if (!args.leaves) return;
  finish_stores();
  if (ask_first_thread(lds, [&] { return is_spoiled(args.watch); }) != 0) {
    spoil_c<typename Variant::Epilogue>(args, fresh_thread_index(), kGemmThreads);
  }
  if (fresh_thread_index() == 0) finish_waiting(args, launch.batches.workers);
  if (__builtin_amdgcn_workgroup_id_x() == 0) {
    join_queues(args.watch, launch.joins, fresh_thread_index());
  }
}

template <typename Variant>
FERRY_DEVICE void compute(const Part& part, const Tile& tile, int worker, ChunkWaiter& waiter,
                          char* lds) {
  SumsOf<Variant> sums;
  clear(sums);
  const uint64_t began = multiply<Variant>(sums, tile, part, waiter, lds);
  const bool is_whole = part.count == 1 || join_parts(sums, part, lds);
  pin_sums(sums);
  if (!is_whole) return;
  int target = 0;
#pragma nounroll
  do {
    store_tile<Variant>(fresh_args(), tile, target, sums);
  } while (++target < target_count(fresh_args()));
  const GemmArgs& args = fresh_args();
  if (args.log != nullptr && fresh_thread_index() == 0) record_tile(args, worker, tile, began);
  __builtin_amdgcn_wave_barrier();  // or the compiler takes what follows to differ by lane
  if (in_output_chunk(fresh_args().schedule, part.tile)) publish(part.tile);
  __builtin_amdgcn_wave_barrier();
}

template <typename Variant>
__attribute__((flatten)) FERRY_DEVICE void run_workgroup(char* lds) {
  move_if_mover(lds);
  const Launch& launch = fresh_launch();
  // Every second worker may stop for an absent peer's sake, which frees units on every XCD.
  const int worker = scalar(worker_of(static_cast<int>(__builtin_amdgcn_workgroup_id_x()),
                                      launch.batches.workers, launch.xcds));
  BasicTileSource<XcdCounters> source(launch.args, launch.batches, worker);
  TileOrder order(launch.args.schedule);
  ChunkWaiter waiter(launch.args, worker);
  for (;;) {
    const int32_t item = ask_first_thread(lds, [&] { return source.draw(); });
    if (item == kNoItem) break;
    int which = 0;
#pragma nounroll
    do {
      Part part = fresh_launch().split.part_of(item, which);
      Tile tile;
      order.find(part.tile, tile);
      make_scalar(part.tile, part.step_begin, part.step_end, part.index, part.count,
                  part.first_slot, tile.row, tile.rows, tile.column, tile.columns);
      tile.from_input = is_input(fresh_args().schedule, tile.row);
      compute<Variant>(part, tile, worker, waiter, lds);
    } while (++which < fresh_launch().split.parts_in(item));
  }
  leave<Variant>(lds);
}

// That a workgroup is compiled for. Two waves on a SIMD leave no registers for accumulators, so
// that MFMAs write to the vector registers, where their results can be scaled.
template <typename Variant>
inline constexpr int kMostThreads =
    kTermsOf<Variant> == Terms::kScaledFp8 ? kDirectThreads : kGemmThreads;

// Flattened, since a real call would need scratch memory.
template <typename Variant>
__global__ __attribute__((flatten, amdgpu_flat_work_group_size(kGemmThreads, kMostThreads<Variant>),
                          amdgpu_waves_per_eu(kMostThreads<Variant> / 256,
                                              kMostThreads<Variant> / 256))) void
mfma_gemm(Launch) {
  if constexpr (kTermsOf<Variant> == Terms::k16Bits || kHasFp8) {
    alignas(2 * kLineBytes) __shared__ char lds[kLdsBytes];
    run_workgroup<Variant>(lds);
  } else {
    __builtin_trap();  // launch_gemm() refuses the call
  }
}

}  // namespace ferry::rocm
