#include "kernels/host/copy.hpp"

#include <cstring>

namespace ferry::host {

// What limits one core is how many misses it has under way, and its own prefetcher stops at each
// page. Here those of all three ranges overlap.
void copy_twice(std::byte* first, std::byte* second, const std::byte* from, size_t bytes) {
  constexpr size_t kLine = 64, kAhead = 16 * kLine;
  size_t at = 0;
  for (; at + kAhead < bytes; at += kLine) {
    __builtin_prefetch(from + at + kAhead);
    __builtin_prefetch(first + at + kAhead, 1);
    __builtin_prefetch(second + at + kAhead, 1);
    std::memcpy(first + at, from + at, kLine);
    std::memcpy(second + at, from + at, kLine);
  }
  std::memcpy(first + at, from + at, bytes - at);
  std::memcpy(second + at, from + at, bytes - at);
}

}  // namespace ferry::host
