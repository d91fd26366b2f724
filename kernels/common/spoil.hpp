// Sets every bit of a failed call's outputs, which is NaN in each float type.
//
// The last kernel of a call does it, once is_spoiled() (ferry/detail/wait.hpp) says so. Whatever
// stored meaningless data must have finished by then: an engine that writes an output is therefore
// joined first, and a SpoilArgs launch follows it. A writer that has not met the fault may still
// come later, but its data is right.
#pragma once

#include "ferry/detail/footprint.hpp"
#include "ferry/detail/wait.hpp"
#include "kernels/common/group_copy.hpp"

namespace ferry {

// Of one call. Those that it lacks have no rows.
struct Outputs {
  Footprint result, gathered_a;
};

// Each of `threads` threads calls this.
FERRY_HD void spoil(const Footprint& output, uint64_t thread, uint64_t threads) {
  using copy_detail::Vector;
  const bool dense = output.pitch == output.width;
  const uint64_t rows = dense ? 1 : output.rows;
  const uint64_t width = dense ? output.rows * output.width : output.width;
  for (uint64_t row = 0; row < rows; ++row) {
    const uintptr_t start = output.start + row * output.pitch;
    const uint64_t head = lesser<uint64_t>(-start % sizeof(Vector), width);
    const uint64_t tail = head + (width - head) / sizeof(Vector) * sizeof(Vector);
    auto* bytes = reinterpret_cast<unsigned char*>(start);
    FERRY_ROLLED
    for (uint64_t at = head + thread * sizeof(Vector); at < tail; at += threads * sizeof(Vector)) {
      *reinterpret_cast<Vector*>(bytes + at) = Vector{~0U, ~0U, ~0U, ~0U};
    }
    FERRY_ROLLED
    for (uint64_t i = thread; i < head + width - tail; i += threads) {
      bytes[i < head ? i : i - head + tail] = 0xFF;
    }
  }
}

struct SpoilArgs {
  static constexpr int kThreads = 256;
  static constexpr int kCapacity = 16;

  Watch watch;
  bool heeds_board;  // the fault may be known only to the host
  int32_t count;
  Footprint outputs[kCapacity];
};

FERRY_HD void run_task(const SpoilArgs& args, const Thread& thread) {
  if (args.heeds_board && thread.lane == 0) heed_board(args.watch);
  sync_workgroup();
  if (!is_spoiled(args.watch)) return;
  for (int i = 0; i < args.count; ++i) {
    spoil(args.outputs[i], thread.group * thread.lanes + thread.lane, thread.groups * thread.lanes);
  }
}

}  // namespace ferry
