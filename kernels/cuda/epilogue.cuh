// Takes a consumer warp's 16 rows of a patch to C.
//
// The tensor cores rest only while the sums are rounded into spare registers. From there they leave
// a panel of 64 columns at a time, one in each K step of the next patch, through the warp's scratch
// memory, which turns wgmma's layout into whole rows. Warps share nothing here.
#pragma once

#include "kernels/cuda/pipeline.cuh"

namespace ferry::cuda {

template <typename C>
class Epilogue {
 public:
  FERRY_DEVICE Epilogue(const GemmArgs& args, Shared<C>& shared, int warp, int lane)
      : args_(args), scratch_(shared.scratch[warp]), top_(warp * kWarpRows), lane_(lane) {}

  FERRY_DEVICE bool pending() const { return panel_ < C::kPanels; }

  FERRY_DEVICE void store_panel() {
    spill_panel();
    __syncwarp();
    const int32_t columns = lesser(columns_ - panel_ * kRowElements, kRowElements);
    uint16_t* target = corner_ + panel_ * kRowElements;
    if ((reinterpret_cast<uintptr_t>(target) / 2 | args_.ldc | columns) % 8 == 0) {
      store_vectors(target, columns);
    } else {
      store_elements(target, columns);
    }
    __syncwarp();
    ++panel_;
  }

  FERRY_DEVICE void flush() {
#pragma unroll 1
    while (pending()) store_panel();
  }

  // The part of taking a patch that need not wait for its sums.
  FERRY_DEVICE void prepare(const Patch& patch) {
    flush();
    corner_ = args_.c + (int64_t{patch.row} + top_) * args_.ldc + patch.column;
    rows_ = patch.rows - top_;
    columns_ = patch.columns;
    if (args_.bias == nullptr) return;
#pragma unroll
    for (int first = 0; first < C::kBlockN; first += kWarp) {
      const int column = first + lane_;
      const uint16_t bits = column < patch.columns ? args_.bias[patch.column + column] : 0;
      reinterpret_cast<float*>(scratch_)[column] = ptx::widen<C::kHalf>(bits);
    }
    __syncwarp();
  }

  FERRY_DEVICE void take(const float (&sums)[C::kBlockN / 2]) {
    if (args_.bias == nullptr) {
#pragma unroll
      for (int i = 0; i < kPairs; ++i) {
        pairs_[i] = ptx::narrow_pair<C::kHalf>(sums[2 * i], sums[2 * i + 1]);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kPairs; ++i) {
        const float2 bias = reinterpret_cast<const float2*>(scratch_)[i / 2 * 4 + lane_ % 4];
        pairs_[i] = ptx::narrow_pair<C::kHalf>(sums[2 * i] + bias.x, sums[2 * i + 1] + bias.y);
      }
      __syncwarp();
    }
    panel_ = 0;
  }

 private:
  static constexpr int kPairs = C::kBlockN / 4;
  static constexpr int kSquares = ceil_div(C::kBlockN, 16);  // of 16 x 16; the last may be half

  // Registers cannot be indexed at run time, hence the search for the panel.
  FERRY_DEVICE void spill_panel() const {
    const uint32_t scratch = ptx::shared_address(scratch_);
#pragma unroll
    for (int square = 0; square < kSquares; ++square) {
      if (square / 4 != panel_) continue;
      const uint32_t* pairs = &pairs_[4 * square];
      ptx::store_matrices(scratch + swizzled(lane_ % 16, square % 4 * 2 + lane_ / 16), pairs[0],
                          pairs[1], pairs[2], pairs[3]);
    }
  }

  FERRY_DEVICE void store_vectors(uint16_t* target, int32_t columns) const {
    const int group = lane_ % 8;
    if (group * 8 >= columns) return;
#pragma unroll
    for (int first = 0; first < kWarpRows; first += 4) {
      const int row = first + lane_ / 8;
      const uint4 vector = *reinterpret_cast<const uint4*>(scratch_ + swizzled(row, group));
      if (row < rows_) __stcs(reinterpret_cast<uint4*>(target + row * args_.ldc) + group, vector);
    }
  }

  FERRY_DEVICE void store_elements(uint16_t* target, int32_t columns) const {
#pragma unroll 1
    for (int row = 0; row < lesser(rows_, kWarpRows); ++row, target += args_.ldc) {
#pragma unroll
      for (int first = 0; first < kRowElements; first += kWarp) {
        const int column = first + lane_;
        const auto* group = reinterpret_cast<const uint16_t*>(scratch_ + swizzled(row, column / 8));
        if (column < columns) target[column] = group[column % 8];
      }
    }
  }

  const GemmArgs& args_;
  std::byte* scratch_;
  int top_;  // the warp's first row within a patch
  int lane_;

  uint32_t pairs_[4 * kSquares] = {};
  uint16_t* corner_ = nullptr;
  int32_t rows_ = 0, columns_ = 0;  // from the corner to the patch's end
  int panel_ = C::kPanels;          // the next to be stored
};

}  // namespace ferry::cuda
