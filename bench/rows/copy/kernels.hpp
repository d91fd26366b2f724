// The kernels of the copy rows, written once for every back end.
#pragma once

#include <ferry/device.hpp>
#include <variant>

#include "kernels/common/group_copy.hpp"

namespace ferry::bench {

// `count` equal copies between a block and a peer's counterpart of it. They lie one after the
// other, in the same places on both sides. Sizes are bytes, and multiples of 8.
struct Batch {
  uint64_t width, height, pitch;
  int count;

  FERRY_HD uint64_t offset(int copy) const { return copy * height * pitch; }
  FERRY_HD uint64_t extent() const { return offset(count); }
};

// Random words, for all of a batch's extent.
struct Pattern {
  uint64_t* words;
  Batch batch;
  uint64_t seed;

  FERRY_HD uint64_t at(uint64_t index) const {
    const uint64_t bits = ((seed << 32) + index + 1) * 0x9E3779B97F4A7C15;
    return bits ^ bits >> 29;
  }

  // A workgroup's share is one run of words.
  template <typename Visit>
  FERRY_HD void each(const Thread& thread, Visit visit) const {
    const uint64_t all = batch.extent() / sizeof *words;
    const auto share = ceil_div<uint64_t>(all, thread.groups);
    const uint64_t end = lesser(all, share * (thread.group + 1));
    for (uint64_t i = share * thread.group + thread.lane; i < end; i += thread.lanes) visit(i);
  }
};

struct Fill {
  Pattern pattern;

  FERRY_HD void operator()(const Thread& thread) const {
    pattern.each(thread, [&](uint64_t i) { pattern.words[i] = pattern.at(i); });
  }
};

struct Verify {
  Pattern pattern;
  uint64_t* wrong;  // gets the offset of some wrong word, if there is one

  FERRY_HD void operator()(const Thread& thread) const {
    pattern.each(thread, [&](uint64_t i) {
      if (pattern.words[i] == pattern.at(i)) return;
      const uint64_t offset = i * sizeof *pattern.words;
      if (offset % pattern.batch.pitch < pattern.batch.width) store_relaxed(wrong, offset);
    });
  }
};

// By the code of Ferry's `cu` mover.
struct CopyByUnits {
  Transfer transfer;
  int repeats = 1;

  FERRY_HD void operator()(const Thread& thread) const {
    for (int i = 0; i < repeats; ++i) copy_share(transfer, thread);
  }
};

// Gives a batch to rank 1's kernel queue.
struct Issue {
  ferry_handle handle;
  std::byte* block;
  Batch batch;
  bool pushes, waits_for_each;

  FERRY_HD void operator()(const Thread& thread) const {
    if (thread.lane != 0) return;
    const device::Shape shape{batch.width, batch.height, batch.pitch, batch.pitch};
    for (int copy = 0; copy < batch.count; ++copy) {
      const uint64_t offset = batch.offset(copy);
      if (pushes) {
        device::put(handle, 1, offset, block + offset, shape);
      } else {
        device::get(handle, 1, offset, block + offset, shape);
      }
      if (waits_for_each || copy == batch.count - 1) device::quiet(handle, 1);
    }
  }
};

// Opens each gate once the arrival of the one before has come.
struct Trigger {
  ferry_handle handle;
  int gates;

  FERRY_HD void operator()(const Thread& thread) const {
    for (int gate = 0; gate < gates && thread.lane == 0; ++gate) {
      device::trigger(handle, gate);
      device::wait_arrival(handle, gate);
    }
  }
};

using Kernel = std::variant<Fill, Verify, CopyByUnits, Issue, Trigger>;

}  // namespace ferry::bench
