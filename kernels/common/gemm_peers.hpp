// How a GEMM kernel deals with other ranks beyond waiting for chunks: which workgroups copy, where
// a tile's operands lie, and how finished tiles are published.
#pragma once

#include "kernels/common/gemm.hpp"

namespace ferry {

// ---- Roles ----

struct Role {
  bool moves;     // it calls run_mover()
  int32_t index;  // among the movers, or the workers

  // Among all that multiply, where movers do so too once they are done.
  FERRY_HD int worker(int workers) const { return moves ? workers + index : index; }
};

// One thread of each workgroup calls this, in a launch of `workers` + movers.groups that has
// movers. Roles go by the order in which workgroups really start, and those that others wait for
// come first: movers that fetch A, or workers that produce C.
FERRY_HD Role take_role(const GemmArgs& args, int workers) {
  const int movers = args.movers.groups;
  uint32_t* started = &args.watch.control->started;
  const auto place = static_cast<int>(fetch_add(started, 1) % (workers + movers));
  if (place == workers + movers - 1) store_relaxed(started, 0U);
  const bool workers_first = args.schedule.output_chunk_count > 0;
  const int leading = workers_first ? workers : movers;
  return {(place < leading) != workers_first, place < leading ? place : place - leading};
}

// ---- A ----

inline constexpr int kFromInput = -1, kFromGathered = -2;

// Where a tile's rows of A lie, from some column on.
struct Source {
  int32_t buffer;       // a rank, for GemmArgs::remote, or one of the above
  int32_t row, column;  // of A, that the buffer's pointer points at
  int32_t k_end;        // it serves up to this column: K, or a multiple of kSliceAlignment
};

// `k` is a multiple of kSliceAlignment. A block of that many columns that several ranks share is
// read from the gathered copy, where chunks bring it.
FERRY_HD Source source_of(const Schedule& s, Reach reach, const Tile& tile, int32_t k) {
  if (reach == Reach::kReadsColumns) {
    const int owner = owner_of(s, k);
    const int32_t edge = s.edges[owner + 1];
    const int32_t k_end = edge == s.k ? edge : edge / kSliceAlignment * kSliceAlignment;
    if (k_end > k) return {owner, 0, round_up(s.edges[owner], kSliceAlignment), k_end};
    return {kFromGathered, 0, 0, lesser(k + kSliceAlignment, s.k)};
  }
  if (reach == Reach::kReadsRows) {
    const int owner = owner_of(s, tile.row);
    return {owner, s.edges[owner], 0, s.k};
  }
  return tile.from_input ? Source{kFromInput, s.input_begin, 0, s.k}
                         : Source{kFromGathered, 0, 0, s.k};
}

FERRY_HD Source source_of(const GemmArgs& args, const Tile& tile, int32_t k) {
  return source_of(args.schedule, args.reach, tile, k);
}

FERRY_HD bool reads_peers(const GemmArgs& args) {
  return args.reach == Reach::kReadsRows || args.reach == Reach::kReadsColumns;
}

// A from element (row, k) on. `dtype` is its type, which a GPU's kernel knows as a constant.
FERRY_HD ConstMatrixView view_of_a(const GemmArgs& args, ferry_dtype dtype, const Source& source,
                                   int32_t row, int32_t k) {
  ConstMatrixView buffer = args.input;
  if (source.buffer == kFromGathered) buffer = args.gathered;
  if (source.buffer >= 0) buffer = {args.remote[source.buffer], args.ld_remote};
  return buffer.as(dtype).from(row - source.row, k - source.column);
}

// All that a GEMM may read of one buffer, for a launcher to judge or describe.
struct InputBuffer : ConstMatrixView {
  int32_t rows, columns;

  bool empty() const { return data == nullptr || rows <= 0 || columns <= 0; }
};

// For any Source::buffer, from kFromGathered up to args.ranks.
inline InputBuffer buffer_of_a(const GemmArgs& args, int32_t buffer) {
  const Schedule& s = args.schedule;
  const ConstMatrixView view = view_of_a(args, args.input.dtype, {buffer}, 0, 0);
  if (buffer == kFromGathered) return {view, args.reach == Reach::kReadsRows ? 0 : s.m, s.k};
  if (reads_peers(args) != (buffer >= 0)) return {};
  if (buffer == kFromInput) return {view, s.input_end - s.input_begin, s.k};
  const int32_t begin = s.edges[buffer], end = s.edges[buffer + 1];
  if (args.reach == Reach::kReadsRows) return {view, end - begin, s.k};
  const int32_t last = end == s.k ? end : end / kSliceAlignment * kSliceAlignment;
  return {view, s.m, last - round_up(begin, kSliceAlignment)};
}

// ---- B ----

// How many columns of a product this pair's B gives.
inline int32_t width_of_b(const GemmArgs& args, int pair) {
  if (args.swiglu) return pair < 2 ? args.schedule.n / 2 : 0;
  return width_of_pair(args.schedule, pair);
}

inline InputBuffer buffer_of_b(const GemmArgs& args, int pair) {
  const int32_t n = width_of_b(args, pair), k = args.schedule.k;
  const bool nk = args.b_layout == FERRY_LAYOUT_NK;
  return {args.b(pair), nk ? n : k, nk ? k : n};
}

// Which B gives this column of the schedule its sums, for each `product` of the epilogue.
template <typename Epilogue>
FERRY_HD PairColumn locate_b(const Schedule& schedule, int32_t column, int product) {
  if constexpr (Epilogue::kProducts > 1) return {product, column / Epilogue::kProducts};
  return locate(schedule, column);
}

// That B, from there and from term `k` on.
template <typename Epilogue>
FERRY_HD ConstMatrixView view_of_b(const GemmArgs& args, ferry_dtype dtype, ferry_layout layout,
                                   int32_t column, int32_t k, int product = 0) {
  const PairColumn at = locate_b<Epilogue>(args.schedule, column, product);
  return view_of_b(args.b(at.pair).as(dtype), layout, at.column, k);
}

// ---- C ----

FERRY_HD int target_count(const GemmArgs& args) {
  return args.reach == Reach::kWritesAll ? args.ranks : 1;
}

// After a fault the peers have not offered their C, and what engines take there must stay spoiled.
FERRY_HD bool must_not_store(const GemmArgs& args) {
  return (args.reach == Reach::kWritesAll || args.forwarded) && is_spoiled(args.watch);
}

// Where C goes from element (row, column) on, for each `target` below target_count().
FERRY_HD MatrixView view_of_c(const GemmArgs& args, ferry_dtype dtype, int target, int32_t row,
                              int32_t column) {
  const PairColumn at = locate(args.schedule, column);
  MatrixView buffer = args.c(at.pair);
  if (args.reach == Reach::kWritesOwner) {
    const int owner = owner_of(args.schedule, row);
    buffer = {args.remote[owner], args.ld_remote};
    row -= args.schedule.edges[owner];
  } else if (target > 0) {  // each rank starts with another peer
    buffer = {args.remote[(args.watch.rank + target) % args.ranks], args.ld_remote};
  }
  return buffer.as(dtype).from(row, at.column);
}

// For a GEMM that leaves the round, after a fault. Each of `threads` threads calls this.
template <typename Epilogue>
FERRY_HD void spoil_c(const GemmArgs& args, int thread, int threads) {
  const Schedule& s = args.schedule;
  FERRY_ROLLED
  for (int pair = 0; pair < kMaxPairs; ++pair) {
    spoil(footprint_of(args.c(pair), s.m, width_of_pair(s, pair) / Epilogue::kProducts), thread,
          threads);
  }
}

// Whether the tile of this number belongs to an output chunk.
FERRY_HD bool in_output_chunk(const Schedule& schedule, int32_t index) {
  return schedule.output_chunk_count > 0 &&
         index < schedule.output_chunk_ends[schedule.output_chunk_count - 1];
}

// One thread calls this for `done` of the `parts` that each such tile has, after a barrier that the
// threads which stored them reached after finish_stores(). Every tile must be reported, even after
// a fault, since engines wait for the gates with no deadline. Stores that were
// `written_through` to memory need no release.
FERRY_HD void publish_tile(const GemmArgs& args, int32_t index, int done = 1, int parts = 1,
                           bool written_through = false) {
  const int32_t* ends = args.schedule.output_chunk_ends;
  int chunk = 0;
  while (ends[chunk] <= index) ++chunk;
  const auto tiles = static_cast<uint32_t>(ends[chunk] - (chunk > 0 ? ends[chunk - 1] : 0));
  Control& control = *args.watch.control;
  if (!written_through) fence_release();
  if (fetch_add(&control.stored[chunk], done) + done != tiles * parts) return;
  fence_acquire();
  if (args.send == Send::kByKernelQueues) {
    issue(args.watch, args.movers, chunk);
  } else {
    raise_signal(&control.signals[gate_signal(chunk)]);
  }
}

}  // namespace ferry
