// The tile shapes that the Hopper GEMM is compiled for.
#pragma once

#include <array>

namespace ferry::cuda {

inline constexpr int kFp8WidthUnit = 32;  // divides the width of every shape that has FP8

// What a shape has for FP8 operands, with which it never swaps.
struct Fp8Shape {
  int piece = 0;  // the columns that it promotes at a time (main_loops.cuh); 0 if it has no FP8
  bool swiglu = false;
  bool fast = false;  // it also has a loop that does not promote, for two operands in e4m3fn
};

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
  Fp8Shape fp8{};

  // B as [K, N] comes in boxes 64 wide, so there the next such width's kernel serves.
  constexpr int kn_width() const { return (block_n + 63) / 64 * 64; }
  constexpr bool may_swap() const { return blocks == 1 && block_m != block_n; }
  constexpr bool serves(int tile_m, int tile_n) const {
    return (tile_m == block_m * blocks && tile_n == block_n) ||
           (may_swap() && tile_m == block_n && tile_n == block_m);
  }
};

// Whether registers have room for a subtile's part of C beside the sums of the next.
constexpr bool defers_stores(int block_n, int piece, int products = 1) {
  return (block_n + piece) / 2 + block_n / products / 4 <= 192;
}

// The many widths let the planner fill the last wave. The cluster saves reads of the L2 cache.
inline constexpr auto kShapes = std::to_array<Shape>({
    {128, 256, 1, true, {.piece = 128, .swiglu = true, .fast = true}},
    {128, 256, 2},
    {128, 240, 1},
    {128, 224, 1, true},
    {128, 208, 1},
    {128, 192, 1, true, {.piece = 192, .swiglu = true, .fast = true}},
    {128, 176, 1},
    {128, 160, 1, false, {.piece = 160, .fast = true}},
    {128, 144, 1},
    {128, 128, 1, true, {.piece = 128, .swiglu = true}},
    {128, 112, 1},
    {128, 96, 1, false, {.piece = 96}},
    {128, 80, 1},
    {64, 128, 1, true, {.piece = 128, .swiglu = true}},
    {64, 96, 1},
    {64, 64, 1, true, {.piece = 64}},
    {64, 32, 1, false, {.piece = 32}},
});

}  // namespace ferry::cuda
