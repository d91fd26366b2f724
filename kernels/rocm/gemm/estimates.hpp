// The MFMA GEMM's tiles and their speeds, with no ROCm header, so that a machine that is not at
// hand can be planned for. The speeds are estimates, not measurements: AMD's published peaks, times
// an assumed share of them.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "kernels/common/gemm.hpp"
#include "kernels/rocm/gemm/layout.hpp"

namespace ferry::rocm {

struct TileSize {
  int rows, columns;

  // Whether a workgroup of this size has a main loop for it.
  FERRY_HD constexpr bool suits(int threads) const { return rows % band_rows(threads) == 0; }
  // Whether it has one for SwiGLU too, which needs an even number of blocks.
  FERRY_HD constexpr bool has_swiglu() const {
    return columns % (2 * kBlockColumns) == 0 && (rows & (rows - 1)) == 0;
  }
};

// Each costs a main loop in every kernel. Those under 128 rows are for decoding.
inline constexpr TileSize kTiles[] = {{256, 256}, {256, 224}, {256, 192}, {256, 160}, {224, 256},
                                      {192, 256}, {160, 256}, {192, 192}, {128, 256}, {128, 192},
                                      {128, 128}, {64, 128},  {64, 64},   {32, 128},  {32, 64}};

// Of the dense bf16 peak. The squares of 256, 128 and 64 are assumed to reach 45%, 30% and 15%.
// Between them, the time of an MFMA grows in a straight line with the bytes loaded for it, and the
// last line goes on to the short tiles.
constexpr double share_of_peak(const TileSize& tile) {
  const double loads = 128.0 / tile.rows + 128.0 / tile.columns;  // 1, 2 and 4 for those squares
  return loads <= 2 ? 0.9 / (1 + loads) : 0.6 / loads;
}

class Target {
 public:
  // The peaks are of one compute unit. The kernel honours GemmArgs::early, but does not offer it:
  // a round that starts early needs one more launch to end.
  constexpr Target(std::string_view name, int workgroup, double flops, double bytes_per_second)
      : architecture(name), threads(workgroup) {
    for (const TileSize& tile : kTiles) {
      if (!tile.suits(threads)) continue;
      kernels_[count_++] = {.tile_m = tile.rows,
                            .tile_n = tile.columns,
                            .units = 1,
                            .flops = share_of_peak(tile) * flops,
                            .bytes_per_second = kShareOfMemory * bytes_per_second,
                            .part_seconds = kTripSeconds + sizeof(float) * tile.rows *
                                                               tile.columns / kUnitBytesPerSecond,
                            .can_leave = true,
                            .movers_multiply = true,
                            .splits_evenly = true,
                            .has_swiglu = tile.has_swiglu()};
    }
  }

  constexpr std::span<const GemmKernel> kernels() const { return {kernels_.data(), count_}; }

  std::string_view architecture;
  int threads;  // of a workgroup

 private:
  static constexpr double kShareOfMemory = 0.75;
  // One unit alone, storing or loading a part's sums: about two thirds of 64 bytes a cycle.
  static constexpr double kTripSeconds = 0.5e-6, kUnitBytesPerSecond = 85e9;

  std::array<GemmKernel, std::size(kTiles)> kernels_{};
  size_t count_ = 0;
};

inline constexpr Target kTargets[] = {
    {"gfx90a", kStagingThreads, 383e12 / 220, 3.2e12 / 220},   // MI250X
    {"gfx942", kStagingThreads, 1307e12 / 304, 5.3e12 / 304},  // MI300X
    {"gfx950", kDirectThreads, 2500e12 / 256, 8e12 / 256},     // MI355X
};

// Null for an architecture that Ferry has no kernel for.
constexpr const Target* target_of(std::string_view architecture) {
  for (const Target& target : kTargets) {
    if (target.architecture == architecture) return &target;
  }
  return nullptr;
}

constexpr std::span<const GemmKernel> estimated_kernels(std::string_view architecture) {
  const Target* target = target_of(architecture);
  return target != nullptr ? target->kernels() : std::span<const GemmKernel>();
}

}  // namespace ferry::rocm
