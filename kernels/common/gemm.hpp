// What every GEMM kernel is given, and how it waits for its input.
//
// Engines write a chunk of `gathered` and then raise its signal. One thread of each worker polls
// that signal and acquires, once per chunk; the kernel must then order its other threads, or its
// asynchronous loads, after that thread. No part of a chunk may be used before then.
#pragma once

#include "ferry/detail/wait.hpp"
#include "kernels/common/early_launch.hpp"
#include "kernels/common/matrix_view.hpp"
#include "kernels/common/move.hpp"
#include "kernels/common/scales.hpp"
#include "kernels/common/schedule.hpp"
#include "kernels/common/spoil.hpp"
#include "kernels/common/trace.hpp"

namespace ferry {

// One of a back end's GEMM kernels, as the planner sees it.
struct GemmKernel {
  int32_t tile_m, tile_n;  // of one worker; no two kernels of a back end share both
  int32_t units;           // compute units that one worker occupies
  double flops;            // per second and worker, on a full device: for the planner's estimates
  // B is read again for each strip. One of this height takes half as long again; 0 if that is free.
  int32_t reuse_rows = 0;
  int32_t extra_k = 0;  // storing a tile costs as much as this many more terms in its sums
  double kn_share = 1;  // of `flops`, with B as [K, N]
  // Of a wave's time, what a lone tile takes: an idle device has the power for a higher clock.
  double lone_share = 1;
  double bytes_per_second = 0;  // a worker's share of the memory's rate; 0 if that is no limit
  // What a tile takes longer for each of its parts, if it is split along K; 0 if it cannot be.
  double part_seconds = 0;
  bool narrow_stores = false;    // it stores a part of a cache line at a time, whatever the tile
  bool mixes_rows = false;       // it honours Schedule::mixes_rows
  bool can_leave = false;        // it honours GemmArgs::leaves
  bool yields = false;           // it honours GemmArgs::early
  bool movers_multiply = false;  // its movers turn to tiles when they are done
  bool admits_next = false;      // with output chunks, it lets a sum start beside it
  // What a worker copies beside its tiles, to GemmArgs::handed; 0 if it cannot.
  double handed_bytes_per_second = 0;
  // Where the parts of split tiles outnumber the workers, each takes an equal span of their steps.
  bool splits_evenly = false;
  bool has_swiglu = false;  // it honours GemmArgs::swiglu

  // What stands for the fields of the same names with any of DeviceTraits::fp8_types.
  struct Fp8 {
    double flops = 0;  // 0 if the tile lacks this loop
    bool has_swiglu = false;
    int32_t extra_k = 0;  // 0 if storing a tile takes as long as with 16 bits
  };
  Fp8 fp8[kFp8Loops] = {{}, {}, {}};
  int32_t operand_bytes = 2;  // of the elements that `flops` is for
};

// What the GEMM itself reads from, or writes to, other ranks. GemmArgs::remote[r] points at:
enum class Reach : int32_t {
  kNothing,
  kReadsRows,     // row edges[r] of A
  kReadsColumns,  // row 0 of A, at the first multiple of kSliceAlignment from column edges[r] on
  kWritesAll,     // the counterpart of C, which is written too; null for this rank
  kWritesOwner,   // where row edges[r] of C goes; the pair's C is unused
};

// What the last tile of an output chunk sets off.
enum class Send : int32_t {
  kByGate,          // it raises the output chunk's gate signal
  kByKernelQueues,  // it gives list d of `movers` to the kernel queues
};

// A B, and the C that its product goes to. It is smaller than two views, for GemmArgs's sake.
struct Pair {
  const void* b;
  void* c;
  const void* bias;  // one for each column, of C's type, or null
  uint32_t ldb, ldc;

  static Pair of(const ConstMatrixView& b, const MatrixView& c, const void* bias = nullptr) {
    return {b.data, c.data, bias, static_cast<uint32_t>(b.ld), static_cast<uint32_t>(c.ld)};
  }
};

// m, n and k are at least 1. `input` has the type of A, even where it is unused.
struct GemmArgs {
  ConstMatrixView input;     // from row schedule.input_begin of A on; unused if that is empty
  ConstMatrixView gathered;  // [m, k]; null if every row is in `input`
  // As wide as the schedule says. A GEMM that sends its C, or writes it to peers, has one.
  Pair pairs[kMaxPairs];
  ferry_dtype b_dtype, c_dtype;
  float scale = 1;  // of the fp32 sums, before the bias
  ferry_layout b_layout;
  int32_t workers;  // the most that may be resident; none may wait for another
  Watch watch;
  TraceLog* log;  // null unless the call is traced
  Schedule schedule;
  // Each of movers.groups more workgroups, of a kernel whose workers are single ones, copies. It
  // may then become one more worker.
  Movers movers;
  Send send;
  Reach reach;
  int32_t ranks;
  int64_t ld_remote;
  void* remote[kMaxRanks];
  bool delivered;  // an earlier round brought every chunk, so it polls Control::raised
  // The kernel before this one on the stream is the handshake's. Tiles that await no chunk may run
  // beside it.
  bool follows_meet;
  bool swiglu;  // the first pair's B is the gate, and the second's is up (epilogues/swiglu.hpp)
  bool early;   // a peer may not have entered the round, and may first need this device
  // It ends the round, which has nothing to await but the GEMM's own chunks. It must then spoil its
  // outputs after a fault.
  bool leaves;
  bool forwarded;  // engines copy C to the peers' outputs, even after a fault
  // If set, all of A is copied there (hand_over.hpp). It and A then have rows of whole vectors.
  MatrixView handed;
  // Of FP8 operands, whose B is [N, K]. A's are for all m rows, and arrive with them: a chunk's
  // signal publishes its rows' scales too. Those of the rank's own rows are there before the kernel
  // that a GEMM which `follows_meet` runs beside.
  Scales a_scales, b_scales[kMaxPairs];
  ScaleSpan a_span, b_span;  // B's is not kOwner
  bool fast_accumulation;    // sums may stay in the matrix unit's narrower accumulator

  FERRY_HD Fp8Loop fp8_loop() const { return fp8_loop_for(a_span, b_span, fast_accumulation); }
  FERRY_HD ConstMatrixView b(int pair) const { return {pairs[pair].b, pairs[pair].ldb, b_dtype}; }
  FERRY_HD MatrixView c(int pair) const { return {pairs[pair].c, pairs[pair].ldc, c_dtype}; }
};

// Chunks are cut along K only at multiples of this, which every kernel's K step divides.
inline constexpr int32_t kSliceAlignment = 64;
// The same for an A of this type: a step of FP8 has as many bytes.
FERRY_HD constexpr int32_t slice_alignment(ferry_dtype dtype) {
  return is_fp8(dtype) ? kScaleBlock : kSliceAlignment;
}
// Storing one part of a split tile takes as long as this many steps of that width.
inline constexpr int32_t kStepsToHandOver = 3;

// Those that have arrived of the kChunksAtOnce from `first`, which is a multiple of that. The loads
// share one round trip, and do not acquire.
inline constexpr int kChunksAtOnce = 8;
FERRY_HD ChunkSet raised_among(const GemmArgs& args, int first) {
  await_previous_kernel();
  const Control& control = *args.watch.control;
  const uint32_t* words = (args.delivered ? control.raised : control.signals) + first;
  uint32_t raised = 0;
  for (int i = 0; i < kChunksAtOnce; ++i) {
    raised |= (load_relaxed(words + i) == kRaised ? 1U : 0U) << i;
  }
  return ChunkSet::of(first, raised);
}

FERRY_HD bool peers_have_entered(const GemmArgs& args) {
  if (!args.early) return true;
  await_previous_kernel();
  const Control& control = *args.watch.control;
  const uint32_t round = load_relaxed(&control.round);
  bool all = true;
  FERRY_ROLLED
  for (int peer = 0; peer < args.ranks; ++peer) {
    all &= load_relaxed(&control.hello[peer][round % 2]) >> 32 == round || peer == args.watch.rank;
  }
  return all;
}

// One worker's memory of the chunks that it has seen arrive.
class ChunkWaiter {
 public:
  static constexpr int kUntraced = -1;  // as `worker`

  FERRY_HD ChunkWaiter(const GemmArgs& args, int worker) : args_(args), worker_(worker) {}

  struct Readable {
    int32_t k_end;  // the tile's rows of A may be read up to this column, which is past `k`
    bool acquired;  // a chunk was new to this worker, and this thread has acquired it
  };

  // Waits until the tile may read column `k` of A. After a fault it does not wait.
  FERRY_HD Readable await_column(const Tile& tile, int32_t k) {
    const Schedule& schedule = args_.schedule;
    Readable readable{schedule.k, false};
    for (int c = first_unseen_; c < schedule.chunk_count; ++c) {
      const Arrival& chunk = schedule.chunks[c];
      if (!seen_.contains(c) && feeds(chunk, tile)) {
        if (chunk.k_begin > k) {
          readable.k_end = lesser(readable.k_end, chunk.k_begin);
          continue;
        }
        await_chunk(c);
        readable.acquired = true;
      }
      if (c == first_unseen_ && seen_.contains(c)) ++first_unseen_;
    }
    if (readable.acquired) fence_acquire();
    return readable;
  }

 private:
  FERRY_HD void await_chunk(int c) {
    const bool traced = args_.log != nullptr && worker_ != kUntraced;
    const uint64_t begin = traced ? now_ticks() : 0;
    const ChunkSet raised = raised_among(args_, c / kChunksAtOnce * kChunksAtOnce);
    if (!raised.contains(c)) await_arrival(args_.watch, c);
    if (traced) {
      record(args_.watch, *args_.log, {begin, now_ticks(), FERRY_EVENT_WAIT, worker_, c, 0});
    }
    seen_.add(ChunkSet::of(c));
    if (!traced) seen_.add(raised);
  }

  const GemmArgs& args_;
  int32_t worker_;
  int32_t first_unseen_ = 0;
  ChunkSet seen_;
};

// One thread of the worker calls this after each tile of a traced call.
FERRY_HD void record_tile(const GemmArgs& args, int worker, const Tile& tile, uint64_t begin) {
  record(args.watch, *args.log,
         {begin, now_ticks(), FERRY_EVENT_TILE, worker, tile.row, tile.column});
}

// Each of the launch's `waiters` calls this once it will await no more chunks.
FERRY_HD void finish_waiting(const GemmArgs& args, uint32_t waiters) {
  await_previous_kernel();
  if (args.early) admit_next_kernel();
  Control& control = *args.watch.control;
  if (!args.leaves || fetch_add(&control.finished, 1) + 1 != waiters) return;
  store_relaxed(&control.finished, 0U);
  store_relaxed(&control.busy, 0U);
}

}  // namespace ferry
