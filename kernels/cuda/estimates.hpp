// The Hopper GEMM's kernels, as the planner sees them. This needs no CUDA.
#pragma once

#include <algorithm>

#include "kernels/common/gemm.hpp"
#include "kernels/cuda/shapes.hpp"

namespace ferry::cuda {

// The figures are fitted to the times of 106 problems in bf16 with B as [N, K], on an H200; the
// memory's rate is between an H100's and an H200's. These are of one block of each of kShapes.
inline constexpr std::array kTeraflops = {6.56, 6.43, 6.53, 6.51, 6.46, 6.45, 6.42, 6.34, 6.31,
                                          6.27, 6.04, 5.94, 5.71, 5.55, 4.93, 3.78, 1.92};
static_assert(kTeraflops.size() == kShapes.size());

// Those of 128 rows are fitted to an H200's times with K of 1024 and 8192. A lone warpgroup leaves
// the tensor cores idle while it promotes; its gain is a guess.
constexpr GemmKernel::Fp8 estimate_fp8(size_t index, Fp8Loop loop) {
  const Shape& shape = kShapes[index];
  if (shape.fp8.piece == 0) return {};
  if (shape.block_m == 64) return {1.3e12 * kTeraflops[index], shape.fp8.swiglu};
  if (loop == kFastSums && shape.fp8.fast)
    return {1.9e12 * kTeraflops[index], shape.fp8.swiglu, 450};
  const int width = shape.block_n;
  const double flops = width >= 192   ? 11.2e12
                       : width >= 160 ? 10.8e12
                       : width >= 128 ? 10e12
                                      : 8.7e12;
  return {flops * (loop == kScaledAlongK ? 0.95 : 1), shape.fp8.swiglu, 580};
}

constexpr GemmKernel estimate(size_t index, bool swapped) {
  const Shape& shape = kShapes[index];
  const auto fp8 = [&](Fp8Loop loop) {
    return swapped ? GemmKernel::Fp8{} : estimate_fp8(index, loop);
  };
  return {.tile_m = swapped ? shape.block_n : shape.block_m * shape.blocks,
          .tile_n = swapped ? shape.block_m : shape.block_n,
          .units = shape.blocks,
          .flops = 1e12 * kTeraflops[index] * shape.blocks,
          .reuse_rows = 128,
          .extra_k = swapped ? 230 : 160,
          .kn_share = swapped ? 0.1 : 1.0 * shape.block_n / shape.kn_width(),
          .lone_share = 0.7,
          .bytes_per_second = 26e9 * shape.blocks,
          .part_seconds = 0.24e-6 + 0.3e-6 * shape.block_m * shape.block_n / (128 * 128),
          .narrow_stores = swapped,
          .mixes_rows = shape.blocks == 1,
          .can_leave = true,
          .yields = true,
          .movers_multiply = true,
          .admits_next = true,
          .handed_bytes_per_second = 4e9 * shape.blocks,
          .has_swiglu = shape.swiglu && !swapped,
          .fp8 = {fp8(kFullSums), fp8(kFastSums), fp8(kScaledAlongK)}};
}

inline constexpr auto kKernels = [] {
  std::array<GemmKernel, kShapes.size() + std::ranges::count_if(kShapes, &Shape::may_swap)> all{};
  size_t count = 0;
  for (size_t i = 0; i < kShapes.size(); ++i) all[count++] = estimate(i, false);
  for (size_t i = 0; i < kShapes.size(); ++i) {
    if (kShapes[i].may_swap()) all[count++] = estimate(i, true);
  }
  return all;
}();

}  // namespace ferry::cuda
