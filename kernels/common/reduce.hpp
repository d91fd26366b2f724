// The reduce kernel: a RowSum of several matrices, on any number of groups.
#pragma once

#include "ferry/detail/control.hpp"
#include "kernels/common/row_sum.hpp"

namespace ferry {

// Leading dimensions count elements, and pointers are aligned to one.
struct ReduceArgs {
  static constexpr int kThreads = 256;

  RowSum sum;
  int64_t rows, columns;
  void* to;  // may be one of the terms
  int64_t to_ld;
  const void* from[kMaxRanks];
  int64_t from_ld[kMaxRanks];
};

template <typename BackendThread>
FERRY_HD void run_task(const ReduceArgs& args, const BackendThread& thread) {
  const int64_t size = element_bytes(args.sum.dtype);
  const auto bits_of = [&](const void* first, int64_t ld) {
    return reinterpret_cast<uintptr_t>(first) | (args.rows > 1 ? ld * size : 0);
  };
  uint64_t bits = bits_of(args.to, args.to_ld) | bits_of(args.sum.bias, 0);
  for (int i = 0; i < args.sum.terms; ++i) bits |= bits_of(args.from[i], args.from_ld[i]);
  thread.sum_rows(
      args.sum, args.rows, args.columns, bits % 16 == 0,
      [&](int64_t row) { return static_cast<std::byte*>(args.to) + row * args.to_ld * size; },
      [&](int i, int64_t row) {
        return i < args.sum.terms
                   ? static_cast<const std::byte*>(args.from[i]) + row * args.from_ld[i] * size
                   : static_cast<const std::byte*>(args.sum.bias);
      });
}

}  // namespace ferry
