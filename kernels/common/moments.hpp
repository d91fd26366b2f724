// What a norm must know of a whole row, and the one order in which every kernel adds that up.
//
// A *block* is 32 neighbouring words (word.hpp), which are added pairwise. Block b belongs to
// *strand* b % 16, whose blocks are added in their order. The strands are added pairwise. So the
// result does not depend on how a row is divided among workgroups.
//
// A *team* is the 32 lanes that take a block, a word each. On the host it is one thread.
#pragma once

#include "kernels/common/thread.hpp"
#include "kernels/common/word.hpp"

namespace ferry {

inline constexpr int kBlockWords = 32, kBlockBytes = kBlockWords * kWordBytes, kStrands = 16;

struct Moments {
  float squares;  // the sum of total^2
  uint32_t peak;  // the bits of the largest |total x weight|, among which a NaN is the largest

  FERRY_HD Moments operator+(const Moments& other) const {
    return {squares + other.squares, greater(peak, other.peak)};
  }
};

struct Team {
  int lane, lanes;   // within it
  int index, count;  // within the workgroup

  FERRY_HD explicit Team(const Thread& thread)
      : lane(thread.lane % kBlockWords),
        lanes(lesser(thread.lanes, +kBlockWords)),
        index(thread.lane / kBlockWords),
        count(greater(thread.lanes / kBlockWords, 1)) {}

  // Every lane of the workgroup calls it. It may be false because of a neighbouring team.
  FERRY_HD static bool all(bool mine) {
#if defined(__CUDA_ARCH__)
    return __all_sync(~0U, mine) != 0;
#elif defined(__HIP_DEVICE_COMPILE__)
    return __builtin_amdgcn_ballot_w64(!mine) == 0;
#else
    return mine;
#endif
  }

  // Adds up kCount blocks pairwise, for every lane. measure(i, moments) gives word i of each.
  template <int kCount, typename Measure>
  FERRY_HD void fold(Moments (&blocks)[kCount], Measure measure) const {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    measure(lane, blocks);
#pragma unroll
    for (int step = 1; step < kBlockWords; step *= 2) {
#pragma unroll
      for (Moments& block : blocks) {
        const uint32_t squares = of_partner(__builtin_bit_cast(uint32_t, block.squares), step);
        block = block + Moments{float_of(squares), of_partner(block.peak, step)};
      }
    }
#else
    Moments words[kBlockWords][kCount];
    for (int i = 0; i < kBlockWords; ++i) measure(i, words[i]);
    for (int block = 0; block < kCount; ++block) {
      for (int step = 1; step < kBlockWords; step *= 2) {
        for (int i = 0; i < kBlockWords; i += 2 * step)
          words[i][block] = words[i][block] + words[i + step][block];
      }
      blocks[block] = words[0][block];
    }
#endif
  }

  // The same for one block, whose word i is measure(i).
  template <typename Measure>
  FERRY_HD Moments fold(Measure measure) const {
    Moments block[1];
    fold(block, [&](int i, Moments(&word)[1]) { word[0] = measure(i); });
    return block[0];
  }

  // A row's, from those of its strands.
  template <typename Strand>
  FERRY_HD Moments fold_strands(Strand strand) const {
    return fold([&](int i) { return i < kStrands ? strand(i) : Moments{}; });
  }

 private:
#if defined(__CUDA_ARCH__)
  FERRY_HD static uint32_t of_partner(uint32_t value, int step) {
    return __shfl_xor_sync(~0U, value, step);
  }
#elif defined(__HIP_DEVICE_COMPILE__)
  FERRY_HD uint32_t of_partner(uint32_t value, int step) const {
    return __builtin_amdgcn_ds_bpermute(4 * (index % 2 * kBlockWords + (lane ^ step)), value);
  }
#endif
};

}  // namespace ferry
