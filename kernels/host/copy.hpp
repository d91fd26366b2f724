// The host's inner loop for the two copies of one source in kernels/common/exchange.hpp.
#pragma once

#include <cstddef>

namespace ferry::host {

// No two of the three ranges may overlap.
void copy_twice(std::byte* first, std::byte* second, const std::byte* from, size_t bytes);

}  // namespace ferry::host
