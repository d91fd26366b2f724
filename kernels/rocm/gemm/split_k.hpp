// Carries the sums of a split tile's parts through scratch memory, in which each has a slot.
//
// Every part stores its sums past the L2 cache and waits for them. Behind a barrier its first
// thread then counts it in Control::parts_stored, which publishes the slot. The part that counts
// last sets the count back to 0, acquires, and adds up all slots in their order, its own included.
// So no worker waits for another, and the result does not depend on which ends first.
#pragma once

#include "kernels/rocm/gemm/fragments.hpp"

namespace ferry::rocm {

class PartSlots {
 public:
  FERRY_DEVICE PartSlots(const std::byte* scratch, const TileSize& size)
      : scratch_(scratch), size_(size), bytes_(size.rows * size.columns * sizeof(float)) {}

  template <int A, int B>
  FERRY_DEVICE void store(int32_t slot, WaveSums<A, B>& sums) const {
    const Window window = window_of(scratch_ + int64_t{slot} * bytes_, bytes_);
    const int thread = fresh_thread_index();
    unrolled<A * B>([&](int i) {
      const int a = i / B, b = i % B;
      pin_schedule();
      raw_buffer_store(__builtin_bit_cast(Piece, sums[a][b]), window, offset(thread, a, b), 0,
                       kPastTheCache);
    });
  }

  // As many loads are under way at once as there are registers for.
  template <int A, int B>
  FERRY_DEVICE void add(int32_t slot, WaveSums<A, B>& sums) const {
    constexpr int kHeight = greater(A / 4, 1), kAtOnce = kHeight * B;
    const Window window = window_of(scratch_ + int64_t{slot} * bytes_, bytes_);
    unrolled<A / kHeight>([&](int turn) {
      const int top = turn * kHeight;
      pin_sums(sums);
      if (top * kBandRows >= size_.rows) return;
      const int thread = fresh_thread_index();
      Piece loaded[kAtOnce];
      unrolled<kAtOnce>([&](int i) {
        const int a = top + i / B, b = i % B;
        loaded[i] = raw_buffer_load(window, offset(thread, a, b), 0, kPastTheCache);
      });
      unrolled<kAtOnce>([&](int i) {
        const int a = top + i / B, b = i % B;
        pin_schedule();
        pin_sum(sums, a, b);
        sums[a][b] += __builtin_bit_cast(Sums, loaded[i]);
        pin_sum(sums, a, b);
      });
    });
    pin_sums(sums);
  }

 private:
  // Outside the slot, for sums that the tile does not have.
  FERRY_DEVICE uint32_t offset(int thread, int a, int b) const {
    const uint32_t first = b * kBandColumns < size_.columns
                               ? (b * kGemmThreads + thread) * uint32_t{kPieceBytes}
                               : kOutside;
    return first + a * (size_.columns / kBandColumns) * kGemmThreads * kPieceBytes;
  }

  const std::byte* scratch_;
  TileSize size_;
  uint32_t bytes_;  // of a slot
};

// One thread calls this behind that barrier. Returns whether its part is the last of `parts`.
FERRY_DEVICE bool count_part(uint32_t* stored, int32_t parts) {
  if constexpr (!kFinishingPublishes) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
    drain_stores();
  }
  if (fetch_add(stored, 1) + 1 != static_cast<uint32_t>(parts)) return false;
  store_relaxed(stored, 0U);
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  finish_acquire();
  return true;
}

}  // namespace ferry::rocm
