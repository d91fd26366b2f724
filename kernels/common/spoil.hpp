// Fills a failed call's outputs with NaN: every bit set, in all types but e4m3fnuz.
//
// The last kernel of a call does it, once is_spoiled() (ferry/detail/wait.hpp) says so. Whatever
// stored meaningless data must have finished by then: an engine that writes an output is therefore
// joined first, and a SpoilArgs launch follows it. A writer that has not met the fault may still
// come later, but its data is right. An engine cannot be called back, so an output that it is to
// forward to peers is spoiled before it starts.
#pragma once

#include "ferry/detail/footprint.hpp"
#include "ferry/detail/wait.hpp"
#include "kernels/common/group_copy.hpp"
#include "kernels/common/matrix_view.hpp"

namespace ferry {

FERRY_HD Footprint footprint_of(const MatrixView& view, int64_t rows, int64_t columns) {
  return {reinterpret_cast<uintptr_t>(view.data), static_cast<uint64_t>(columns > 0 ? rows : 0),
          static_cast<uint64_t>(columns * element_bytes(view.dtype)),
          static_cast<uint64_t>(view.pitch()), view.dtype == FERRY_E4M3FNUZ ? 0x80808080 : ~0U};
}

// Of one call. Those that it lacks have no rows.
struct Outputs {
  static constexpr int kOthers = 3;

  Footprint result, gathered_a;
  Footprint others[kOthers];

  template <typename Visit>
  FERRY_HD void for_each(Visit visit) const {
    visit(result);
    visit(gathered_a);
    FERRY_ROLLED
    for (const Footprint& other : others) visit(other);
  }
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
      *reinterpret_cast<Vector*>(bytes + at) =
          Vector{output.nans, output.nans, output.nans, output.nans};
    }
    FERRY_ROLLED
    for (uint64_t i = thread; i < head + width - tail; i += threads) {
      bytes[i < head ? i : i - head + tail] = static_cast<unsigned char>(output.nans);
    }
  }
}

// Whether any thread of the workgroup passes true. It is a barrier too.
FERRY_HD bool any_in_workgroup(bool mine) {
#if defined(__CUDA_ARCH__)
  return __syncthreads_or(mine) != 0;
#elif defined(__HIP_DEVICE_COMPILE__)
  static __attribute__((shared)) uint32_t any;
  any = 0;
  sync_workgroup();
  if (mine) any = 1;
  sync_workgroup();
  const bool found = any != 0;
  sync_workgroup();
  return found;
#else
  return mine;
#endif
}

enum Linger { kForQueue, kForKernelQueue };

// A wait for a GPU's engine ends at the fault, but the engine may still be writing an output. This
// gives it a quarter of a second, and no more once that has not been enough.
template <typename Finished>
FERRY_HD void linger(const Watch& watch, Linger kind, Finished finished) {
  uint32_t* lingered = &watch.control->lingered[kind];
  const uint64_t start = now_ticks();
  for (uint32_t polls = 0; load_relaxed(lingered) == 0 && !finished(); relax(polls++)) {
    if (now_ticks() - start > uint64_t{125} * watch.check_ticks) store_relaxed(lingered, 1U);
  }
}

struct SpoilArgs {
  static constexpr int kThreads = 256;
  static constexpr int kCapacity = 16;

  Watch watch;
  bool heeds_fault_page;  // for a fault that only the host knows; it costs microseconds
  int32_t count;
  Footprint outputs[kCapacity];
};

FERRY_HD void run_task(const SpoilArgs& args, const Thread& thread) {
  if (args.heeds_fault_page && thread.lane == 0 &&
      load_relaxed(&args.watch.fault_page->poison) != 0) {
    give_up(args.watch);
  }
  sync_workgroup();
  if (!is_spoiled(args.watch)) return;
  for (int i = 0; i < args.count; ++i) {
    spoil(args.outputs[i], thread.group * thread.lanes + thread.lane, thread.groups * thread.lanes);
  }
}

}  // namespace ferry
