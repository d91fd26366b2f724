// A 2D copy by the threads of several workgroups, each of which moves a fixed share.
#pragma once

#include <cstddef>
#include <cstring>

#include "ferry/detail/kernel_queue.hpp"
#include "kernels/common/thread.hpp"

namespace ferry {

namespace copy_detail {

#if defined(__HIP__)
using Vector = uint32_t __attribute__((ext_vector_type(4)));
#else
struct alignas(16) Vector {
  uint32_t words[4];
};
#endif

// A link is far away, so each thread has this many loads under way before its first store.
inline constexpr int kInFlight = 8;

// Steps through one side of a copy by a constant number of words, with no multiplication.
template <typename Word>
class Cursor {
 public:
  // `width` counts words. `first` is less than `stride`.
  FERRY_HD Cursor(uint64_t width, uint64_t pitch, uint32_t first, uint32_t stride)
      : width_(width), gap_(pitch - width * sizeof(Word)) {
    const auto divisor = static_cast<uint32_t>(lesser<uint64_t>(width, stride + 1));
    x_ = first % divisor;
    across_ = stride % divisor;
    offset_ = first / divisor * pitch + x_ * sizeof(Word);
    step_ = stride / divisor * pitch + across_ * sizeof(Word);
  }

  // Returns the offset in bytes, and moves on.
  FERRY_HD uint64_t next() {
    const uint64_t offset = offset_;
    x_ += across_;
    offset_ += step_ + (x_ >= width_ ? gap_ : 0);
    x_ -= x_ >= width_ ? width_ : 0;
    return offset;
  }

 private:
  uint64_t width_, gap_;
  uint64_t x_ = 0, across_ = 0;
  uint64_t offset_ = 0, step_ = 0;
};

// Copies the bytes from `begin` up to `end` of each row.
template <typename Word>
FERRY_HD void copy_words(const Transfer& copy, uint64_t begin, uint64_t end, const Thread& thread) {
  const uint64_t width = (end - begin) / sizeof(Word);
  const auto first = static_cast<uint32_t>(thread.group * thread.lanes + thread.lane);
  const auto stride = static_cast<uint32_t>(thread.groups * thread.lanes);
  const auto* const from = static_cast<const std::byte*>(copy.from) + begin;
  auto* const to = static_cast<std::byte*>(copy.to) + begin;
  Cursor<Word> read(width, copy.from_pitch, first, stride);
  Cursor<Word> write(width, copy.to_pitch, first, stride);
  const uint32_t batch = kInFlight * stride;
  for (auto left = static_cast<int64_t>(width * copy.height - first); left > 0; left -= batch) {
    const auto reach = static_cast<uint32_t>(lesser<int64_t>(left, batch));
    Word held[kInFlight] = {};
    for (int i = 0; i < kInFlight; ++i) {
      const uint64_t offset = read.next();
      if (i * stride < reach) held[i] = *reinterpret_cast<const Word*>(from + offset);
    }
#if defined(__HIP_DEVICE_COMPILE__)
    __builtin_amdgcn_s_waitcnt(0);  // or Clang has each store wait for the one before
#endif
    for (int i = 0; i < kInFlight; ++i) {
      const uint64_t offset = write.next();
      if (i * stride < reach) *reinterpret_cast<Word*>(to + offset) = held[i];
    }
  }
}

// Where both sides are misaligned alike, only the two ends of each row go in narrow words.
FERRY_HD void copy_interleaved(const Transfer& copy, const Thread& thread) {
  constexpr uint64_t kVector = sizeof(Vector);
  const auto to = reinterpret_cast<uintptr_t>(copy.to);
  const uint64_t skew = (to ^ reinterpret_cast<uintptr_t>(copy.from)) |
                        (copy.height > 1 ? copy.to_pitch | copy.from_pitch : 0);
  const uint64_t head = skew % kVector == 0 ? lesser(-to % kVector, copy.width) : copy.width;
  const uint64_t tail = copy.width - (copy.width - head) % kVector;
  if (head < tail) copy_words<Vector>(copy, head, tail, thread);
  for (uint64_t begin = head > 0 ? 0 : tail; begin < copy.width;) {
    const uint64_t end = begin < head ? head : copy.width;
    if ((skew | to | copy.width) % 2 == 0) {
      copy_words<uint16_t>(copy, begin, end, thread);
    } else {
      copy_words<uint8_t>(copy, begin, end, thread);
    }
    begin = greater(end, tail);
  }
}

// On the host a share is a run of bytes, counted along the rows.
inline void copy_run(const Transfer& copy, const Thread& thread) {
  const uint64_t share = ceil_div<uint64_t>(copy.width * copy.height, thread.groups);
  const uint64_t end = lesser(share * (thread.group + 1), copy.width * copy.height);
  for (uint64_t at = share * thread.group; at < end;) {
    const uint64_t x = at % copy.width, y = at / copy.width;
    const uint64_t bytes = lesser(copy.width - x, end - at);
    std::memcpy(static_cast<std::byte*>(copy.to) + y * copy.to_pitch + x,
                static_cast<const std::byte*>(copy.from) + y * copy.from_pitch + x, bytes);
    at += bytes;
  }
}

}  // namespace copy_detail

// It ignores the transfer's signal.
FERRY_HD void copy_share(const Transfer& copy, const Thread& thread) {
  if (copy.width == 0) return;
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  copy_detail::copy_interleaved(copy, thread);
#else
  copy_detail::copy_run(copy, thread);
#endif
}

}  // namespace ferry
