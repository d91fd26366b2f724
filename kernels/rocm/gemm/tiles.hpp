// The tiles and FP8 types that the MFMA GEMM has main loops for.
#pragma once

#include <ferry/ferry.h>

#include <algorithm>
#include <array>

#include "kernels/common/scales.hpp"
#include "kernels/rocm/gemm/layout.hpp"

namespace ferry::rocm {

struct TileSize {
  int rows, columns;

  bool operator==(const TileSize&) const = default;
};

// What a kernel multiplies.
enum class Terms {
  k16Bits,
  kFp8,        // whose scales wait for the epilogue
  kScaledFp8,  // whose scales change along K
};

// The matrix cores have only the one way to sum.
constexpr Terms terms_of(Fp8Loop loop) {
  return loop == kScaledAlongK ? Terms::kScaledFp8 : Terms::kFp8;
}

// gfx942's other type has no negative zero, so it is not FERRY_E5M2.
inline constexpr std::array kGfx942Fp8{FERRY_E4M3FNUZ};
inline constexpr std::array kGfx950Fp8{FERRY_E4M3FN, FERRY_E5M2};

// Each costs a main loop in every kernel. Those under 128 rows are for decoding.
inline constexpr TileSize kTiles[] = {{256, 256}, {256, 224}, {256, 192}, {256, 160}, {224, 256},
                                      {192, 256}, {160, 256}, {192, 192}, {128, 256}, {128, 192},
                                      {128, 128}, {64, 128},  {64, 64},   {32, 128},  {32, 64}};

// On gfx950 an FP8 tile costs four, since the types of A and B are part of the instruction.
inline constexpr TileSize kDirectFp8Tiles[] = {{256, 256}, {256, 192}, {192, 256}, {128, 256},
                                               {128, 128}, {64, 128},  {64, 64}};

// Sums that are scaled at every step must be in vector registers, which limits the tile. The
// largest comes first. On gfx950 a square of 128 has too few MFMAs to issue the scaling between.
inline constexpr TileSize kStagedScaledTiles[] = {{128, 128}, {64, 128}};
inline constexpr TileSize kDirectScaledTiles[] = {{192, 256}, {128, 256}, {64, 128}};

// For a workgroup of this size.
constexpr bool has_loop(const TileSize& tile, int threads, Terms terms, bool swiglu) {
  const auto among = [&](const auto& tiles) { return std::ranges::count(tiles, tile) > 0; };
  const bool direct = threads == kDirectThreads;
  if (tile.rows % band_rows(threads) != 0) return false;
  // SwiGLU needs an even number of blocks.
  if (swiglu && (tile.columns % (2 * kBlockColumns) != 0 || (tile.rows & (tile.rows - 1)) != 0)) {
    return false;
  }
  if (terms == Terms::kScaledFp8) {
    return direct ? among(kDirectScaledTiles) : among(kStagedScaledTiles);
  }
  return terms == Terms::kFp8 && direct ? among(kDirectFp8Tiles) : among(kTiles);
}

constexpr TileSize largest_tile(int threads, Terms terms) {
  if (terms != Terms::kScaledFp8) return kTiles[0];
  return threads == kDirectThreads ? kDirectScaledTiles[0] : kStagedScaledTiles[0];
}

}  // namespace ferry::rocm
