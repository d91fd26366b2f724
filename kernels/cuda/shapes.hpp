// The tile shapes that the Hopper GEMM is compiled for.
#pragma once

#include <array>

#include "kernels/common/gemm.hpp"

namespace ferry::cuda {

// A worker is one block, or a cluster of two, one above the other, that share their B.
struct Shape {
  int block_m;  // 64 or 128
  int tile_n;   // a width that wgmma.cuh defines
  int blocks;
  double flops;  // per second and worker

  constexpr int tile_m() const { return block_m * blocks; }
  constexpr GemmKernel kernel() const {
    return {tile_m(), tile_n, blocks, flops, 128, tile_n % 64 == 0 ? 1 : 0.65};
  }
};

// The many widths let the planner fill the last wave. Rates are for bf16 with B as [N, K], on an
// H100 SXM, over four full waves of random data with K = 8192; those of 128 x 224 and 64 x 128 are
// scaled from a neighbour's by other problems' times. With B as [K, N], a width that is no multiple
// of 64 reaches only 60 to 75% of its rate.
inline constexpr std::array kShapes = {
    Shape{128, 256, 2, 12.17e12}, Shape{128, 256, 1, 6.12e12}, Shape{128, 224, 1, 6.06e12},
    Shape{128, 216, 1, 6.04e12},  Shape{128, 208, 1, 6.03e12}, Shape{128, 192, 1, 6.00e12},
    Shape{128, 160, 1, 5.88e12},  Shape{128, 144, 1, 5.79e12}, Shape{128, 128, 1, 5.71e12},
    Shape{128, 112, 1, 4.96e12},  Shape{128, 80, 1, 3.84e12},  Shape{64, 128, 1, 4.24e12},
    Shape{64, 96, 1, 3.68e12},    Shape{64, 32, 1, 1.49e12},
};

}  // namespace ferry::cuda
