// Puts a tile's sums through the epilogue, rounds them once, and stores them wherever the tile
// goes.
#pragma once

#include "kernels/common/gemm_peers.hpp"
#include "kernels/rocm/gemm/fragments.hpp"

namespace ferry::rocm {

// Stores the first `count` elements. Only a whole or half piece that is aligned is written through:
// single elements are left for the cache to gather.
FERRY_DEVICE void store_elements(void* address, Piece piece, int count) {
  const auto low_bits = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address));
  if (count == kPiece && low_bits % kPieceBytes == 0) return store_through(address, piece);
  if (count == kPiece / 2 && low_bits % (kPieceBytes / 2) == 0) {
    return store_through(address, Vector<uint32_t, 2>(piece.lo));
  }
#pragma nounroll
  for (int i = 0; i < count; ++i) static_cast<uint16_t*>(address)[i] = piece[i / 2] >> i % 2 * 16;
}

// Whether store_tile() is sure to leave nothing in the L2 cache.
FERRY_DEVICE bool is_written_through(const GemmArgs& args) {
  return kFinishingPublishes && args.reach != Reach::kWritesAll &&
         args.reach != Reach::kWritesOwner && args.c(0).has_whole_vectors(args.schedule.n);
}

// line_of_column() has left each lane whole pieces of C, so nothing goes through LDS.
template <typename Variant>
FERRY_DEVICE void store_tile(const GemmArgs& args, const Tile& tile, int target, WaveSums& sums) {
  constexpr ferry_dtype kType = Variant::kOutput;
  static_assert(element_bytes(kType) == 2);
  const typename Variant::Epilogue epilogue(args);
  const int thread = fresh_thread_index();
  const int first_row = wave_row(thread) * kFragmentLines + thread % kFragmentLines;
  constexpr int kProducts = Variant::kProducts;
  const MatrixView c =
      view_of_c(args, kType, target, tile.row, tile.column / kProducts).from(first_row, 0);
  const int rows = must_not_store(args) ? 0 : tile.rows;

  unrolled<kMostFragmentsB / 2 / kProducts>([&](int block) {
    const int b = 2 * kProducts * block;
    const bool unpaired = kProducts == 1 && is_unpaired(b, args.schedule.tile_n);
    const int column = block * kBlockColumns + first_column(thread, unpaired);
    const int count = lesser(unpaired ? kPiece / 2 : kPiece, tile.columns / kProducts - column);
    Vector<float, kPiece> terms = {};
    if constexpr (kProducts == 1) {
      if (const void* row = epilogue.column_terms(kType, tile.column); row != nullptr) {
        const Piece piece = load_elements(row, column, tile.columns);
#pragma unroll
        for (int i = 0; i < kPiece; ++i) terms[i] = widen<kType>(piece[i / 2] >> i % 2 * 16);
      }
    }
    unrolled<kMostFragmentsA>([&](int a) {
      unrolled<2 * kProducts>([&](int j) { pin_to_accumulators(sums[a][b + j]); });
      if (first_row + a * kBandRows >= rows || count <= 0) return;
      Sums low, high;
      if constexpr (kProducts == 1) {
        low = epilogue(sums[a][b], terms.lo);
        high = epilogue(sums[a][b + 1], terms.hi);
      } else {
        unrolled<kPiece / 2>([&](int i) {
          low[i] = epilogue(sums[a][b][i], sums[a][b + 2][i]);
          high[i] = epilogue(sums[a][b + 1][i], sums[a][b + 3][i]);
        });
      }
      const Piece piece = {narrow_pair<kType>(low.x, low.y), narrow_pair<kType>(low.z, low.w),
                           narrow_pair<kType>(high.x, high.y), narrow_pair<kType>(high.z, high.w)};
      store_elements(c.at(a * kBandRows, column), piece, count);
    });
  });
}

}  // namespace ferry::rocm
