// Estimates a plan's timeline from link and GEMM rates.
#pragma once

#include <functional>
#include <span>

#include "runtime/plan/plan.hpp"
#include "runtime/topology/placement.hpp"

namespace ferry {

// What a copy engine typically gets from pinned host memory over PCIe 5.
inline constexpr double kHostLinkBytesPerSecond = 50e9;

// What copies achieve on a link, or `otherwise` if its bandwidth is not known and it is not PCIe.
double achieved_bytes_per_second(const Link& link, double otherwise);

// How a rank should drive the links that placement gave it.
struct LinkUse {
  int queues;
  double bytes_per_second;  // of each queue
  bool ring = false;
};
LinkUse use_of_links(std::span<const Placement> placements, int rank, int default_queues,
                     double default_bytes_per_second);

// The peer whose placement suits all that a queue serves. An xGMI engine reaches anything, but a
// host-facing one must not drive an xGMI link.
int peer_to_place_for(std::span<const Placement> placements, int rank, int queue, int queues);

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
