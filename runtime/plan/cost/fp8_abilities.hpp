// What every rank of a world can do with FP8 operands. It is plain bits, so that ranks can pool it.
#pragma once

#include <array>
#include <bitset>
#include <span>

#include "engines/vendor_gemm.hpp"
#include "kernels/common/gemm.hpp"

namespace ferry {

inline constexpr std::array kEveryFp8{FERRY_E4M3FN, FERRY_E4M3FNUZ, FERRY_E5M2};

class Fp8Abilities {
 public:
  // Everything, for a machine that is not at hand.
  Fp8Abilities() = default;
  // One rank's. `vendor` may be null.
  Fp8Abilities(std::span<const ferry_dtype> types, std::span<const GemmKernel> kernels,
               const VendorGemm* vendor);

  void keep_only(const Fp8Abilities& shared);

  bool has(ferry_dtype dtype) const { return !lacks_types_[dtype - kEveryFp8.front()]; }
  bool has(Fp8Loop loop, bool swiglu) const { return !lacks_loops_[index_of(loop, swiglu)]; }
  bool vendor_has(const ScaledKind& kind) const;

 private:
  static constexpr size_t kTypes = kEveryFp8.size(), kScalings = FERRY_SCALING_BLOCKS + 1;
  static constexpr size_t kKinds = kTypes * kTypes * 2 * kScalings * kScalings;

  static size_t index_of(int loop, bool swiglu) { return 2 * loop + (swiglu ? 1 : 0); }
  static ScaledKind kind_at(size_t index);

  std::bitset<kTypes> lacks_types_;
  std::bitset<size_t{2} * kFp8Loops> lacks_loops_;
  std::bitset<kKinds> lacks_kinds_;
};

}  // namespace ferry
