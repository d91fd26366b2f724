// Estimates a plan's timeline from link and GEMM rates.
#pragma once

#include <functional>

#include "runtime/plan/plan.hpp"

namespace ferry {

struct Costs {
  std::function<double(int from, int to)> bytes_per_second;
  double chunk_seconds;  // each copy with its signal
  double round_seconds;  // the handshake and the launches around it
};

// Seconds from the start of the call, for the rank that ends last.
struct Estimate {
  int rank;
  double transfer;  // with a GEMM that takes no time
  double gemm;      // its tiles alone, with nothing to wait for
  double serial;
  double overlapped;
  int last_sender;  // of its last signal, or -1 if it receives none
};

// For a plan without flaws. Queues are taken not to slow each other, nor the GEMM.
Estimate estimate(const Plan& plan, const Costs& costs);

}  // namespace ferry
