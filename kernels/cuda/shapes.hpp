// The tile shapes that the Hopper GEMM is compiled for.
#pragma once

#include <array>

namespace ferry::cuda {

// A worker is a cluster of one or two blocks. Two blocks one above the other share their B, and two
// side by side share their A.
struct Shape {
  int block_m, block_n;  // 64 or 128; a width that wgmma.cuh defines
  int cluster_m, cluster_n;
  double flops;  // per second and worker

  constexpr int tile_m() const { return block_m * cluster_m; }
  constexpr int tile_n() const { return block_n * cluster_n; }
  constexpr int blocks() const { return cluster_m * cluster_n; }
};

inline constexpr std::array kShapes = {
    Shape{128, 256, 2, 1, 12.4e12}, Shape{128, 256, 1, 1, 6.0e12}, Shape{128, 208, 1, 2, 12.0e12},
    Shape{128, 160, 2, 1, 11.6e12}, Shape{128, 128, 1, 1, 5.0e12}, Shape{64, 128, 1, 1, 3.0e12},
};

}  // namespace ferry::cuda
