// The tile shapes that the Hopper GEMM is compiled for.
#pragma once

#include <array>

namespace ferry::cuda {

// A worker is one block, or a cluster of two, one above the other, that share their B.
//
// wgmma's left operand has multiples of 64 rows, and its right one of 8. So one block can also swap
// A and B, and compute the mirror image of its tile, whose height then suits a ragged M. That takes
// B as [N, K]; with the other layout such a tile goes to the slow kernel.
struct Shape {
  int block_m;  // 64 or 128
  int block_n;  // a width that wgmma.cuh defines
  int blocks;
  bool swiglu = false;  // it is compiled with that epilogue too, which never swaps

  // B as [K, N] comes in boxes 64 wide, so there the next such width's kernel serves.
  constexpr int kn_width() const { return (block_n + 63) / 64 * 64; }
  constexpr bool may_swap() const { return blocks == 1 && block_m != block_n; }
  constexpr bool serves(int tile_m, int tile_n) const {
    return (tile_m == block_m * blocks && tile_n == block_n) ||
           (may_swap() && tile_m == block_n && tile_n == block_m);
  }
};

// The many widths let the planner fill the last wave. The cluster saves reads of the L2 cache.
inline constexpr auto kShapes = std::to_array<Shape>({
    {128, 256, 1, true},
    {128, 256, 2},
    {128, 240, 1},
    {128, 224, 1, true},
    {128, 208, 1},
    {128, 192, 1, true},
    {128, 176, 1},
    {128, 160, 1},
    {128, 144, 1},
    {128, 128, 1, true},
    {128, 112, 1},
    {128, 96, 1},
    {128, 80, 1},
    {64, 128, 1, true},
    {64, 96, 1},
    {64, 64, 1, true},
    {64, 32, 1},
});

}  // namespace ferry::cuda
