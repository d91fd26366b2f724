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

// The sum of the first `terms` terms is multiplied by `factor`, before the others are added.
struct Scaling {
  float factor = 1;
  int terms = 0;
};

namespace host {

// `to` may be one of the sources.
void sum(ferry_dtype dtype, std::byte* to, const std::byte* const* from, int sources, int64_t count,
         Scaling scaling = {});

}  // namespace host
}  // namespace ferry
