// The reduce kernel: a RowSum of several matrices, and perhaps a norm, on any number of groups.
//
// It may first await round signals, which publish its terms: each group polls and acquires them for
// itself. It may also open a gate. Each group then releases its stores and counts itself in
// Control::summed, and the last raises the gate, even after a fault. Engines forward what is behind
// a gate whatever happens, so a group that finds a fault stores NaN (spoil.hpp).
//
// An early launch may start once every group of the kernel before it has allowed that, and ends
// only after that kernel. Groups allow it once they have their signals. So one group with no rows
// can wait for the peers ahead of many, which would keep other work from the device.
#pragma once

#include <concepts>

#include "kernels/common/early_launch.hpp"
#include "kernels/common/handshake.hpp"
#include "kernels/common/move.hpp"
#include "kernels/common/row_norm.hpp"
#include "kernels/common/spoil.hpp"

namespace ferry {

FERRY_HD constexpr int sum_gate(int index) { return gate_signal(kMaxOutputChunks + index); }
static_assert(sum_gate(kMaxSumGates) <= kRoundSignals);

// Leading dimensions count elements, and pointers are aligned to one.
struct ReduceArgs {
  static constexpr int kThreads = 256;

  RowSum sum;
  int64_t rows, columns;
  void* to;  // may be one of the terms
  int64_t to_ld;
  const void* from[kMaxRanks];
  int64_t from_ld[kMaxRanks];
  Watch watch;                           // null unless it has signals or a gate
  uint64_t awaited[kRoundSignals / 64];  // a bit for each signal
  int32_t gate = kNoSignal;
  bool early;
};

// `to` is the norm's total. A group takes whole rows.
struct ReduceNormArgs : ReduceArgs {
  static constexpr int kThreads = kStrands * kBlockWords;

  RowNorm norm;
};

namespace reduce_detail {

// Returns whether what lies behind the gate must be spoiled.
FERRY_HD bool await_terms(const ReduceArgs& args, const Thread& thread) {
  bool looks = thread.lane == 0;
  FERRY_ROLLED
  for (int i = thread.lane; i < kRoundSignals; i += thread.lanes) {
    if ((args.awaited[i / 64] >> i % 64 & 1) == 0) continue;
    await_arrival(args.watch, i);
    fence_acquire();
    looks = true;
  }
  finish_acquire();
  return any_in_workgroup(looks && args.gate != kNoSignal && is_spoiled(args.watch));
}

FERRY_HD void open_gate(const ReduceArgs& args, const Thread& thread) {
  finish_stores();
  sync_workgroup();
  if (thread.lane != 0) return;
  uint32_t* summed = &args.watch.control->summed[args.gate - sum_gate(0)];
  fence_release();
  if (fetch_add(summed, 1) + 1 != static_cast<uint32_t>(thread.groups)) return;
  store_relaxed(summed, 0U);
  fence_acquire();
  raise_signal(&args.watch.control->signals[args.gate]);
}

// Of the first bytes of all rows.
FERRY_HD uint64_t address_bits(const ReduceArgs& args) {
  const int64_t size = element_bytes(args.sum.dtype);
  const auto bits_of = [&](const void* first, int64_t ld) {
    return reinterpret_cast<uintptr_t>(first) | (args.rows > 1 ? ld * size : 0);
  };
  uint64_t bits = bits_of(args.to, args.to_ld) | bits_of(args.sum.bias, 0);
  for (int i = 0; i < args.sum.terms; ++i) bits |= bits_of(args.from[i], args.from_ld[i]);
  return bits;
}

FERRY_HD const std::byte* input_row(const ReduceArgs& args, int i, int64_t row) {
  return i < args.sum.terms ? static_cast<const std::byte*>(args.from[i]) +
                                  row * args.from_ld[i] * element_bytes(args.sum.dtype)
                            : static_cast<const std::byte*>(args.sum.bias);
}

template <typename BackendThread>
FERRY_HD void sum_terms(const ReduceArgs& args, const BackendThread& thread) {
  const int64_t size = element_bytes(args.sum.dtype);
  thread.sum_rows(
      args.sum, args.rows, args.columns, address_bits(args) % 16 == 0,
      [&](int64_t row) { return static_cast<std::byte*>(args.to) + row * args.to_ld * size; },
      [&](int i, int64_t row) { return input_row(args, i, row); });
}

template <typename BackendThread>
FERRY_HD void sum_terms(const ReduceNormArgs& args, const BackendThread& thread) {
  const bool aligned = address_bits(args) % kWordBytes == 0;
  for (int64_t row = thread.group; row < args.rows; row += thread.groups) {
    sum_and_norm(args.sum, args.norm, row, aligned, thread,
                 [&](int i) { return input_row(args, i, row); });
  }
}

}  // namespace reduce_detail

template <std::derived_from<ReduceArgs> Args, typename BackendThread>
FERRY_HD void run_task(const Args& args, const BackendThread& thread) {
  bool spoiled = false;
  if (args.watch.control != nullptr) {
    spoiled = reduce_detail::await_terms(args, thread);
    admit_next_kernel();
  }
  if (spoiled) {
    spoil(footprint_of({args.to, args.to_ld, args.sum.dtype}, args.rows, args.columns),
          thread.group * thread.lanes + thread.lane, thread.groups * thread.lanes);
  } else if (args.rows > 0) {
    reduce_detail::sum_terms(args, thread);
  }
  if (args.gate != kNoSignal) reduce_detail::open_gate(args, thread);
  if (args.early && thread.group + 1 == thread.groups && thread.lane == 0) await_previous_kernel();
}

}  // namespace ferry
