#include "kernels/host/copy.hpp"

#include <cstring>

namespace ferry::host {
namespace {

// Intel's string instructions write whole lines without fetching them, which no loop can.
bool has_fast_memcpy() {
#if defined(__x86_64__)
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

}  // namespace

// What limits one core is how many misses it has under way, and its own prefetcher stops at each
// page. Here those of all three ranges overlap.
void copy_twice(std::byte* first, std::byte* second, const std::byte* from, size_t bytes) {
  constexpr size_t kLine = 64, kAhead = 16 * kLine;
  static const bool kOnePass = !has_fast_memcpy();
  size_t at = 0;
  for (; kOnePass && at + kAhead < bytes; at += kLine) {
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
