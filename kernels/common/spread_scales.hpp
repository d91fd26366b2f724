// Copies scales between any strides, so that one scale can become a column of them, and a matrix
// its transpose. It waits for nothing, and runs on any number of groups.
#pragma once

#include "ferry/detail/wait.hpp"
#include "kernels/common/scales.hpp"
#include "kernels/common/thread.hpp"

namespace ferry {

struct SpreadScalesArgs {
  static constexpr int kThreads = 256;
  static constexpr int kCapacity = 8;

  struct Part {
    Scales to, from;
    int32_t rows, spans;
  };

  int32_t count;
  Part parts[kCapacity];

  // Of one part, as all groups take each in turn.
  int64_t most_bytes() const {
    int64_t most = 0;
    for (int i = 0; i < count; ++i) most = greater(most, int64_t{parts[i].rows} * parts[i].spans);
    return most * int64_t{sizeof(float)};
  }
};

FERRY_HD void run_task(const SpreadScalesArgs& args, const Thread& thread) {
  const int64_t first = int64_t{thread.group} * thread.lanes + thread.lane;
  FERRY_ROLLED
  for (int i = 0; i < args.count; ++i) {
    const SpreadScalesArgs::Part& part = args.parts[i];
    const int64_t count = int64_t{part.rows} * part.spans;
    FERRY_ROLLED
    for (int64_t at = first; at < count; at += int64_t{thread.groups} * thread.lanes) {
      const int64_t row = at % part.rows;
      const auto span = static_cast<int32_t>(at / part.rows);
      *const_cast<float*>(part.to.at(row, span)) = *part.from.at(row, span);
    }
  }
}

}  // namespace ferry
