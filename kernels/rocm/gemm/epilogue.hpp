// Scales a tile's sums and adds the bias, rounds them once, and stores them wherever the tile goes.
#pragma once

#include "kernels/common/gemm_peers.hpp"
#include "kernels/rocm/gemm/instructions.hpp"

namespace ferry::rocm {

// Stores the first `count` elements, in one access if that is all and the address allows.
FERRY_DEVICE void store_elements(uint16_t* to, Piece piece, int count) {
  if (count >= kPiece && is_piece_aligned(to)) {
    *reinterpret_cast<Piece*>(to) = piece;
    return;
  }
#pragma nounroll
  for (int i = 0; i < lesser(count, kPiece); ++i) to[i] = piece[i / 2] >> i % 2 * 16;
}

// line_of_column() has left each lane whole pieces of C, so nothing goes through LDS.
template <typename Shape, ferry_dtype Type>
FERRY_DEVICE void store_tile(const GemmArgs& args, const Tile& tile, int target,
                             Sums (&sums)[Shape::kFragmentsA][Shape::kFragmentsB]) {
  const int thread = fresh_thread_index();
  const int lane = thread % kWaveLanes;
  const int first_row = Shape::wave_row(thread) + lane % kFragmentLines;
  const int first_column = Shape::wave_column(thread) + lane / kFragmentLines * kPiece;
  const Corner<uint16_t> corner = target_of(args, target, tile.row, tile.column);
  const int rows = must_not_store(args) ? 0 : tile.rows;

#pragma unroll
  for (int b = 0; b < Shape::kFragmentsB; b += 2) {
    const int column = first_column + b * kFragmentLines;
    Vector<float, kPiece> bias = {};
    if (args.bias != nullptr) {
      const Piece piece = load_elements(args.bias + tile.column, column, tile.columns);
#pragma unroll
      for (int i = 0; i < kPiece; ++i) bias[i] = widen<Type>(piece[i / 2] >> i % 2 * 16);
    }
#pragma unroll
    for (int a = 0; a < Shape::kFragmentsA; ++a) {
      const int row = first_row + a * kFragmentLines;
      pin_to_accumulators(sums[a][b]);
      pin_to_accumulators(sums[a][b + 1]);
      if (row >= rows) continue;
      const Sums low = sums[a][b] * args.scale + bias.lo;
      const Sums high = sums[a][b + 1] * args.scale + bias.hi;
      const Piece piece = {narrow<Type>(low.lo), narrow<Type>(low.hi), narrow<Type>(high.lo),
                           narrow<Type>(high.hi)};
      store_elements(corner.data + row * corner.ld + column, piece, tile.columns - column);
    }
  }
}

}  // namespace ferry::rocm
