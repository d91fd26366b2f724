#include "runtime/plan/cost/fp8_abilities.hpp"

#include <algorithm>
#include <utility>

namespace ferry {

Fp8Abilities::Fp8Abilities(std::span<const ferry_dtype> types, std::span<const GemmKernel> kernels,
                           const VendorGemm* vendor) {
  for (size_t i = 0; i < kTypes; ++i)
    lacks_types_[i] = std::ranges::count(types, kEveryFp8[i]) == 0;
  lacks_loops_.set();
  for (const GemmKernel& kernel : kernels) {
    for (int loop = 0; loop < kFp8Loops; ++loop) {
      if (kernel.fp8[loop].flops == 0) continue;
      lacks_loops_.reset(index_of(loop, false)).reset(index_of(loop, kernel.fp8[loop].has_swiglu));
    }
  }
  for (size_t i = 0; i < kKinds; ++i)
    lacks_kinds_[i] = vendor == nullptr || !vendor->has(kind_at(i));
}

void Fp8Abilities::keep_only(const Fp8Abilities& shared) {
  lacks_types_ |= shared.lacks_types_;
  lacks_loops_ |= shared.lacks_loops_;
  lacks_kinds_ |= shared.lacks_kinds_;
}

bool Fp8Abilities::vendor_has(const ScaledKind& kind) const {
  for (size_t i = 0; i < kKinds; ++i) {
    if (kind_at(i) == kind) return !lacks_kinds_[i];
  }
  return false;
}

ScaledKind Fp8Abilities::kind_at(size_t index) {
  const auto digit = [&](size_t base) { return std::exchange(index, index / base) % base; };
  return {kEveryFp8[digit(kTypes)], kEveryFp8[digit(kTypes)],
          digit(2) == 0 ? FERRY_BF16 : FERRY_F16, static_cast<ferry_scaling>(digit(kScalings)),
          static_cast<ferry_scaling>(digit(kScalings))};
}

}  // namespace ferry
