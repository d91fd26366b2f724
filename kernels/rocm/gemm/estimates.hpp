// The MFMA GEMM's speeds, with no ROCm header, so that a machine that is not at
// hand can be planned for. The speeds are estimates, not measurements: AMD's published peaks, times
// an assumed share of them.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "kernels/common/gemm.hpp"
#include "kernels/rocm/gemm/tiles.hpp"

namespace ferry::rocm {

// Of the dense peak, of bf16 or of FP8, whose steps load as many bytes in as much time. The squares
// of 256, 128 and 64 are assumed to reach 45%, 30% and 15%. Between them, the time of an MFMA grows
// in a straight line with the bytes loaded for it, and the last line goes on to the short tiles.
constexpr double share_of_peak(const TileSize& tile) {
  const double loads = 128.0 / tile.rows + 128.0 / tile.columns;  // 1, 2 and 4 for those squares
  return loads <= 2 ? 0.9 / (1 + loads) : 0.6 / loads;
}

class Target {
 public:
  // The peaks are of one compute unit. The kernel honours GemmArgs::early, but does not offer it:
  // a round that starts early needs one more launch to end.
  constexpr Target(std::string_view name, int workgroup, double flops, double bytes_per_second,
                   std::span<const ferry_dtype> fp8 = {})
      : architecture(name), threads(workgroup), fp8_types(fp8) {
    for (const TileSize& tile : kTiles) {
      if (!has_loop(tile, threads, Terms::k16Bits, false)) continue;
      GemmKernel& kernel = kernels_[count_++];
      kernel = {.tile_m = tile.rows,
                .tile_n = tile.columns,
                .units = 1,
                .flops = share_of_peak(tile) * flops,
                .bytes_per_second = kShareOfMemory * bytes_per_second,
                .part_seconds =
                    kTripSeconds + sizeof(float) * tile.rows * tile.columns / kUnitBytesPerSecond,
                .can_leave = true,
                .movers_multiply = true,
                .splits_evenly = true,
                .has_swiglu = has_loop(tile, threads, Terms::k16Bits, true)};
      for (const Fp8Loop loop : {kFullSums, kFastSums, kScaledAlongK}) {
        const Terms terms = terms_of(loop);
        if (fp8.empty() || !has_loop(tile, threads, terms, false)) continue;
        const double share = terms == Terms::kScaledFp8 ? kShareIfScaled : 1;
        kernel.fp8[loop] = {share * kFp8Gain * kernel.flops, has_loop(tile, threads, terms, true)};
      }
    }
  }

  constexpr std::span<const GemmKernel> kernels() const { return {kernels_.data(), count_}; }

  std::string_view architecture;
  int threads;  // of a workgroup
  std::span<const ferry_dtype> fp8_types;

 private:
  static constexpr double kShareOfMemory = 0.75;
  static constexpr double kFp8Gain = 2;  // of the published peak over that of bf16
  static constexpr double kShareIfScaled = 0.9;
  // One unit alone, storing or loading a part's sums: about two thirds of 64 bytes a cycle.
  static constexpr double kTripSeconds = 0.5e-6, kUnitBytesPerSecond = 85e9;

  std::array<GemmKernel, std::size(kTiles)> kernels_{};
  size_t count_ = 0;
};

inline constexpr Target kTargets[] = {
    {"gfx90a", kStagingThreads, 383e12 / 220, 3.2e12 / 220},               // MI250X
    {"gfx942", kStagingThreads, 1307e12 / 304, 5.3e12 / 304, kGfx942Fp8},  // MI300X
    {"gfx950", kDirectThreads, 2500e12 / 256, 8e12 / 256, kGfx950Fp8},     // MI355X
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
