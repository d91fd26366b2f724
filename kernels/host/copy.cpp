#include "kernels/host/copy.hpp"

#include <cstring>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace ferry::host {
namespace {

// The reader still holds the staged lines from their last use, and if it shares no cache with this
// core, an ordinary store is slow to win each back. A streaming store does not wait for that.
// Nor do Intel's string instructions, so memcpy serves there.
bool streaming_pays([[maybe_unused]] size_t bytes) {
#if defined(__x86_64__)
  return bytes >= size_t{64} << 10 && !__builtin_cpu_is("intel");
#else
  return false;
#endif
}

void copy_in_turn(std::byte* staged, std::byte* other, const std::byte* from, size_t bytes) {
  std::memcpy(staged, from, bytes);
  std::memcpy(other, from, bytes);
}

}  // namespace

// One pass lets the misses of all three ranges overlap; a core's own prefetcher stops at each page.
void stream_twice(std::byte* staged, std::byte* other, const std::byte* from, size_t bytes) {
  size_t at = 0;
#if defined(__x86_64__)
  constexpr size_t kLine = 64, kAhead = 16 * kLine;
  for (; at + kAhead < bytes; at += kLine) {
    __builtin_prefetch(from + at + kAhead);
    __builtin_prefetch(other + at + kAhead, 1);
    for (size_t part = at; part < at + kLine; part += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(staged + part),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + part)));
    }
    std::memcpy(other + at, from + at, kLine);
  }
  _mm_sfence();  // a release store does not order streaming ones
#endif
  copy_in_turn(staged + at, other + at, from + at, bytes - at);
}

void copy_twice(std::byte* staged, std::byte* other, const std::byte* from, size_t bytes) {
  (streaming_pays(bytes) ? stream_twice : copy_in_turn)(staged, other, from, bytes);
}

}  // namespace ferry::host
