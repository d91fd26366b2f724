// The host's inner loop of kernels/common/reduce.hpp, with AVX2 and F16C where the processor has
// them.
#pragma once

#include <ferry/ferry.h>

#include <cstddef>

#include "ferry/detail/portable.hpp"

namespace ferry {

FERRY_HD constexpr uint32_t quiet_nan(ferry_dtype dtype) {
  return dtype == FERRY_F32 ? 0x7FC00000 : dtype == FERRY_F16 ? 0x7E00 : 0x7FC0;
}

// The first `count` terms of a sum are multiplied by `weight`.
struct Weights {
  float weight = 1;
  int count = 0;

  FERRY_HD float of(int term) const { return term < count ? weight : 1; }
};

namespace host {

// `to` may be one of the sources.
void sum(ferry_dtype dtype, std::byte* to, const std::byte* const* from, int sources, int64_t count,
         Weights weights = {});

}  // namespace host
}  // namespace ferry
