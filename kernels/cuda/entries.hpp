// What the launcher and the kernels agree on.
#pragma once

#include <cuda.h>

#include <array>

#include "kernels/common/gemm_peers.hpp"
#include "kernels/common/gemm_variants.hpp"
#include "kernels/cuda/gemm.hpp"
#include "kernels/cuda/shapes.hpp"

namespace ferry::cuda {

// A row of shared memory, which is the swizzle's width. One of A's is the K step.
inline constexpr int kRowBytes = 128;
FERRY_HD constexpr int row_elements(ferry_dtype dtype) { return kRowBytes / element_bytes(dtype); }

// The most ranks whose A is read by TMA. Every launch carries a map for each.
inline constexpr int kMappedRanks = 8;

inline constexpr int kFirstPiece = 2, kMostPieces = 4;
static_assert(kFirstPiece + kMostPieces <= 1 + kMappedRanks);

// Every box is kRowBytes wide. It is at most block_m high for A, tile_n for B as [N, K], and
// a K step for B as [K, N].
struct TensorMaps {
  CUtensorMap b;
  CUtensorMap a[1 + kMappedRanks];
  uint8_t a_rows[1 + kMappedRanks];  // the height of each one's box
  bool b_passes;                     // the L2 cache should keep A rather than B
  // Subtiles that mix input and gathered rows are loaded in pieces. Map kFirstPiece + i is piece i.
  uint8_t piece_count;
  struct Piece {
    int32_t subtile_row, down;
  } pieces[kMostPieces];
};

// The `count` tiles from number `first` on are what whole waves leave over. Each is split along K.
//
// With more than two parts, as many workers share a tile evenly. With two, worker i has tile
// `first` + i but for its leading `helped` steps, which the workers without a tile take in turn.
//
// Workers find each other's operands in the L2 cache only while they are in step. They end a split
// wave a little apart and stay so, which slows every later wave by 2 to 10%. So at most one
// follows, and for its sake workers that are left without a part repeat one and drop its sums.
struct Split {
  int32_t first, count;
  int32_t parts, helped;
  int32_t most_parts;  // that a worker takes
  bool followed;
  Partials* partials;
};

FERRY_HD int32_t steps_along_k(const Schedule& schedule, ferry_dtype input) {
  return (schedule.k - 1) / row_elements(input) + 1;
}

// Which of TensorMaps::a describes a Source::buffer. No call reads both `input` and rank 0.
FERRY_HD constexpr int map_of(int32_t buffer) {
  return buffer == kFromGathered ? 0 : 1 + greater(buffer, 0);
}

struct Entry {
  const void* kernel;
  int threads;
  int shared_bytes;
};

// One kernel(TensorMaps, GemmArgs, Split) for each of kShapes. Each variant has a source file.
using TmaEntries = std::array<Entry, kShapes.size()>;
template <typename Variant>
TmaEntries tma_entries();

// The kernel(GemmArgs, int blocks_per_worker) for operands that TMA cannot take, for any tile.
Entry unaligned_entry(size_t variant);

}  // namespace ferry::cuda
