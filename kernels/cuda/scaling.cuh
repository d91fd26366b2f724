// Brings the scales of FP8 operands to the sums.
//
// A's scales, and those of a B in blocks, pass through a ring of ScaleSlots beside the stages. A
// subtile takes one slot for each K step if any scale changes along K, and otherwise one in all.
// A producer warp fills up to kSlotsAtOnce of them once it has room for the first one's stage, and
// that stage's `full` barrier publishes them. A consumer reads a slot before it releases the step's
// stage. The ring is so much longer than the stages' that it needs no barriers of its own.
//
// The copies are ordinary loads, which follow the acquire of their chunk as TMA's do. That acquire
// empties the SM's L1 cache. What a slot holds for rows and columns past the subtile's end reaches
// only sums that are never stored.
//
// Any other B has a scale for each column, which each consumer warp fetches for itself.
#pragma once

#include "kernels/cuda/pipeline.cuh"

namespace ferry::cuda {

FERRY_DEVICE bool scales_along_k(const GemmArgs& args) { return args.fp8_loop() == kScaledAlongK; }
FERRY_DEVICE bool b_in_blocks(const GemmArgs& args) { return args.b_span == ScaleSpan::kBlock; }

template <typename C>
FERRY_DEVICE uint32_t slot_after(uint32_t slot, uint32_t count) {
  return slot + count - (slot + count >= C::kSlots ? C::kSlots : 0);
}

// The producer's end of the ring.
template <typename C>
class ScaleLoader {
 public:
  FERRY_DEVICE ScaleLoader(const GemmArgs& args, Shared<C>& shared)
      : args_(args), shared_(shared) {}

  // A whole warp calls this for each K step, before the arrival that completes the stage. The steps
  // from `k_begin` up to `k_end` come in turn, and have all arrived.
  FERRY_DEVICE void load(const Stage<C>& stage, const Subtile& subtile, bool opens, int32_t k_begin,
                         int32_t k, int32_t k_end) {
    if constexpr (C::kScaled) {
      const bool along_k = scales_along_k(args_);
      const auto done = static_cast<uint32_t>(k - k_begin);
      if (along_k ? done % (kSlotsAtOnce * C::kStepK) != 0 : !opens || done != 0) return;
      const int count = along_k ? lesser(ceil_div(k_end - k, C::kStepK), kSlotsAtOnce) : 1;
      const int lane = threadIdx.x % kWarp, step = lane / kLanes;
      if (step < count) {
        copy(shared_.scales.slots[slot_after<C>(slot_, step)], subtile, k + step * C::kStepK,
             lane % kLanes);
      }
      __syncwarp();
      ptx::barrier_await_copies(stage.full());
      __syncwarp();
      slot_ = slot_after<C>(slot_, count);
    }
  }

 private:
  // Of one step. With either dimension contiguous, a warp's load then touches few sectors.
  static constexpr int kLanes = kWarp / kSlotsAtOnce;

  FERRY_DEVICE void copy(ScaleSlot<C>& slot, const Subtile& subtile, int32_t k, int lane) const {
    const int32_t block = k / kScaleBlock;
    const int32_t span = args_.a_span == ScaleSpan::kOwner   ? owner_of(args_.schedule, k)
                         : args_.a_span == ScaleSpan::kBlock ? block
                                                             : 0;
    const float* from = args_.a_scales.at(subtile.row + lane, span);
    const int64_t stride = int64_t{kLanes} * args_.a_scales.row_stride;
#pragma unroll 2
    for (int down = lane; down < subtile.rows; down += kLanes, from += stride) {
      ptx::copy_word_if(true, ptx::shared_address(&slot.rows[down]), from);
    }

    static_assert(C::kGroups <= kLanes);
    constexpr int kGroupsOfProduct = C::kGroups / C::kProducts;
    const int32_t across = lane % kGroupsOfProduct * C::kGroupColumns;
    if (!b_in_blocks(args_) || lane >= C::kGroups) return;
    const PairColumn at =
        locate_b<typename C::Epilogue>(args_.schedule, subtile.column, lane / kGroupsOfProduct);
    ptx::copy_word_if(across < subtile.columns / C::kProducts,
                      ptx::shared_address(&slot.groups[lane]),
                      args_.b_scales[at.pair].at((at.column + across) / kScaleBlock, block));
  }

  const GemmArgs& args_;
  Shared<C>& shared_;
  uint32_t slot_ = 0;
};

// What one K step's sums are multiplied by, in one thread.
template <typename C>
struct StepScales {
  float rows[2];
  float groups[C::kGroups];
};

// A consumer warp's end. Every lane calls each function.
template <typename C>
class ScaleReader {
 public:
  using Sums = float[C::kBlockN / 2];

  FERRY_DEVICE ScaleReader(const GemmArgs& args, Shared<C>& shared, int warp, int lane)
      : args_(args), shared_(shared), warp_(warp), lane_(lane) {}

  // Before a subtile's first step.
  FERRY_DEVICE void open(const Subtile& subtile) const {
    if (b_in_blocks(args_)) return;
#pragma unroll
    for (int product = 0; product < C::kProducts; ++product) {
      const PairColumn at = locate_b<typename C::Epilogue>(args_.schedule, subtile.column, product);
      const Scales& scales = args_.b_scales[at.pair];
      const float* from = scales.at(at.column + lane_);
      const uint32_t to = ptx::shared_address(columns() + product * C::kColumnsOfC + lane_);
#pragma unroll
      for (int across = 0; across < C::kColumnsOfC; across += kWarp) {
        ptx::copy_word_if(across + lane_ < subtile.columns / C::kProducts,
                          to + across * sizeof(float), from + int64_t{across} * scales.row_stride);
      }
    }
  }

  // Once the step's stage is full, and before it is released.
  FERRY_DEVICE StepScales<C> of_step() const {
    const ScaleSlot<C>& slot = shared_.scales.slots[slot_];
    const float* rows = &slot.rows[warp_ * kWarpRows + lane_ / 4];
    StepScales<C> scales{{rows[0], rows[8]}};
#pragma unroll
    for (int i = 0; i < C::kGroups; ++i) scales.groups[i] = b_in_blocks(args_) ? slot.groups[i] : 1;
    return scales;
  }

  FERRY_DEVICE void end_step() { slot_ = slot_after<C>(slot_, scales_along_k(args_) ? 1 : 0); }

  // After its last step. Sums that were not promoted get their rows' scales here: with one slot for
  // each subtile, the producer is far from this one.
  FERRY_DEVICE void close(Sums& sums) {
    if constexpr (!C::kPromotes) {
      const StepScales<C> scales = of_step();
#pragma unroll
      for (int i = 0; i < C::kBlockN / 2; ++i) sums[i] *= scales.rows[i / 2 % 2];
    }
    slot_ = slot_after<C>(slot_, scales_along_k(args_) ? 0 : 1);
    ptx::await_copies();
    __syncwarp();
  }

  // After close(), if the warp stores the subtile.
  FERRY_DEVICE void scale_columns(Sums& sums) const {
    if (b_in_blocks(args_)) return;
#pragma unroll
    for (int i = 0; i < C::kBlockN / 8; ++i) {
      const float2 scales = reinterpret_cast<const float2*>(columns())[4 * i + lane_ % 4];
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[4 * i + j] *= j % 2 == 0 ? scales.x : scales.y;
    }
    __syncwarp();
  }

 private:
  FERRY_DEVICE float* columns() const { return shared_.scales.columns[warp_]; }

  const GemmArgs& args_;
  Shared<C>& shared_;
  int warp_, lane_;
  uint32_t slot_ = 0;
};

}  // namespace ferry::cuda
