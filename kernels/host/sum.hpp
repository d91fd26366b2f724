// The host's inner loop of a RowSum, with AVX2 and F16C where the processor has them.
#pragma once

#include "kernels/common/row_sum.hpp"

namespace ferry::host {

// `from` has a run of `count` elements for each of the operation's inputs, and `to` may be one.
void sum(const RowSum& operation, std::byte* to, const std::byte* const* from, int64_t count);

}  // namespace ferry::host
