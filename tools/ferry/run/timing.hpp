// Times an operation, and measures what overlap gains.
#pragma once

#include <optional>

#include "tools/ferry/job/operation.hpp"

namespace ferry::cli {

// Seconds for one call on the slowest rank: medians over the repeats.
// A collective has no phases, and `overlapped` is its time.
struct Timing {
  int repeats = 0;
  double transfer = 0;
  double gemm = 0;
  double serial = 0;
  double overlapped = 0;
  // (serial - overlapped) / transfer, from 0 to 1. Absent where noise would decide it.
  std::optional<double> hidden;
};

// Collective. Without a count it repeats for about a second. The last call is an overlapped one.
Timing measure(Rank& rank, Operation& operation, std::optional<int64_t> repeats);

}  // namespace ferry::cli
