// What the launcher and the kernels agree on.
#pragma once

#include <cuda.h>

#include <array>

#include "kernels/common/gemm_peers.hpp"
#include "kernels/common/gemm_variants.hpp"
#include "kernels/common/tile_source.hpp"
#include "kernels/cuda/gemm.hpp"
#include "kernels/cuda/shapes.hpp"

namespace ferry::cuda {

// A row of shared memory, which is the swizzle's width. One of A's is the K step.
inline constexpr int kRowBytes = 128;
FERRY_HD constexpr int row_elements(ferry_dtype dtype) { return kRowBytes / element_bytes(dtype); }

// The most ranks whose A is read by TMA. Every launch carries a map for each.
inline constexpr int kMappedRanks = 8;

inline constexpr int kFirstPiece = 2, kMostPieces = 7;
static_assert(kFirstPiece + kMostPieces <= 1 + kMappedRanks);

// Every box is kRowBytes wide. It is at most a subtile high for A, the tile's share of one B for B
// as [N, K], and a K step for B as [K, N]. TMA is slow to fill a box past the matrix's end, hence
// the short ones.
struct TensorMaps {
  // By pair. The second is for a last column of tiles that is narrow, of B as [N, K].
  CUtensorMap b[kMaxPairs], short_b[kMaxPairs];
  CUtensorMap a[1 + kMappedRanks];
  uint16_t a_rows[1 + kMappedRanks];  // the height of each one's box
  bool has_b[kMaxPairs], has_short_b[kMaxPairs];
  bool b_passes;  // the L2 cache should keep A rather than B
  // Subtiles that are short, or mix input and gathered rows, are loaded in pieces of just their
  // rows. Map kFirstPiece + i is piece i.
  uint8_t piece_count;
  struct Piece {
    int32_t subtile_row, down;
  } pieces[kMostPieces];
};

// The `count` tiles from number `first` on are what whole waves leave over. Each is split along K,
// and its parts take its place among the items.
//
// More than two parts are equal, and a tile's come together. Of two, one is the tile's leading
// `helped` steps. Those come after all the longer ones, so workers without one of these take
// several.
struct Split {
  int32_t first, count;
  int32_t parts, helped;
  Partials* partials;

  FERRY_HD int32_t extra_items() const { return count * (parts - 1); }
};

FERRY_HD int32_t steps_along_k(const Schedule& schedule, ferry_dtype input) {
  return (schedule.k - 1) / row_elements(input) + 1;
}

// Which of TensorMaps::a describes a Source::buffer. No call reads both `input` and rank 0.
FERRY_HD constexpr int map_of(int32_t buffer) {
  return buffer == kFromGathered ? 0 : 1 + greater(buffer, 0);
}

// One kernel serves every FP8 type of A and B and both types of C, so those here stand for all. A
// fast one takes only e4m3fn.
template <typename Epilogue, bool kFast>
struct Fp8Variant : GemmVariant<FERRY_E4M3FN, FERRY_BF16, FERRY_LAYOUT_NK, Epilogue> {};

template <typename Variant>
inline constexpr bool kPromotes = false;
template <typename Epilogue>
inline constexpr bool kPromotes<Fp8Variant<Epilogue, false>> = true;

template <typename Variant>
constexpr bool is_compiled(const Shape& shape) {
  if (!is_fp8(Variant::kInput)) return !Variant::kSwiglu || shape.swiglu;
  return shape.fp8.piece > 0 && (!Variant::kSwiglu || shape.fp8.swiglu) &&
         (kPromotes<Variant> || shape.fp8.fast);
}

struct Entry {
  const void* kernel;
  int threads;
  int shared_bytes;
};

// One kernel(TensorMaps, Split, Batches, GemmArgs) for each of kShapes, or null if the variant
// lacks that shape.
using TmaEntries = std::array<Entry, kShapes.size()>;
template <typename Variant>
TmaEntries tma_entries();

// The kernel(Batches, GemmArgs) for operands that TMA cannot take, for any tile.
Entry unaligned_entry(size_t variant);
Entry unaligned_fp8_entry(bool swiglu);

}  // namespace ferry::cuda
