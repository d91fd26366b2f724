// The host's inner loop for the two copies of one source in kernels/common/exchange.hpp.
#pragma once

#include <cstddef>

namespace ferry::host {

// `staged` is for another core to read, and is aligned to 16 bytes. A later release store publishes
// both copies. No two of the three ranges may overlap.
void copy_twice(std::byte* staged, std::byte* other, const std::byte* from, size_t bytes);

// The same, as copy_twice() does it where that pays: on x86-64, `staged` bypasses the cache.
void stream_twice(std::byte* staged, std::byte* other, const std::byte* from, size_t bytes);

}  // namespace ferry::host
