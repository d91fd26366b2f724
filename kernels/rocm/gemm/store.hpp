// Puts a tile's sums through the epilogue, rounds them once, and stores them wherever the tile
// goes.
#pragma once

#include "kernels/common/gemm_peers.hpp"
#include "kernels/rocm/gemm/instructions.hpp"

namespace ferry::rocm {

// Stores the first `count` elements, in one access if that is all and the address allows.
FERRY_DEVICE void store_elements(void* address, Piece piece, int count) {
  auto* to = static_cast<uint16_t*>(address);
  if (count >= kPiece && reinterpret_cast<uintptr_t>(to) % kPieceBytes == 0) {
    *reinterpret_cast<Piece*>(to) = piece;
    return;
  }
#pragma nounroll
  for (int i = 0; i < lesser(count, kPiece); ++i) to[i] = piece[i / 2] >> i % 2 * 16;
}

// line_of_column() has left each lane whole pieces of C, so nothing goes through LDS.
template <typename Shape, typename Variant>
FERRY_DEVICE void store_tile(const GemmArgs& args, const Tile& tile, int target,
                             Sums (&sums)[Shape::kFragmentsA][Shape::kFragmentsB]) {
  constexpr ferry_dtype kType = Variant::kOutput;
  static_assert(element_bytes(kType) == 2);
  const typename Variant::Epilogue epilogue(args);
  const int thread = fresh_thread_index();
  const int lane = thread % kWaveLanes;
  const int first_row = Shape::wave_row(thread) + lane % kFragmentLines;
  const int first_column = Shape::wave_column(thread) + lane / kFragmentLines * kPiece;
  const MatrixView c = view_of_c(args, kType, target, tile.row, tile.column);
  const int rows = must_not_store(args) ? 0 : tile.rows;

#pragma unroll
  for (int b = 0; b < Shape::kFragmentsB; b += 2) {
    const int column = first_column + b * kFragmentLines;
    Vector<float, kPiece> terms = {};
    if (const ConstMatrixView row = epilogue.column_terms().as(kType); row.data != nullptr) {
      const Piece piece = load_elements(row.at(0, tile.column), column, tile.columns);
#pragma unroll
      for (int i = 0; i < kPiece; ++i) terms[i] = widen<kType>(piece[i / 2] >> i % 2 * 16);
    }
#pragma unroll
    for (int a = 0; a < Shape::kFragmentsA; ++a) {
      const int row = first_row + a * kFragmentLines;
      pin_to_accumulators(sums[a][b]);
      pin_to_accumulators(sums[a][b + 1]);
      if (row >= rows) continue;
      const Sums low = epilogue(sums[a][b], terms.lo), high = epilogue(sums[a][b + 1], terms.hi);
      const Piece piece = {narrow_pair<kType>(low.x, low.y), narrow_pair<kType>(low.z, low.w),
                           narrow_pair<kType>(high.x, high.y), narrow_pair<kType>(high.z, high.w)};
      store_elements(c.from(row, 0).at(0, column), piece, tile.columns - column);
    }
  }
}

}  // namespace ferry::rocm
