// The one description of a machine that planners read. A world and `ferry plan` both arrive at it
// in the same way: each rank rates its own device and links, and the ranks then agree.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "kernels/common/gemm.hpp"
#include "runtime/nodes.hpp"
#include "runtime/plan/cost/fp8_abilities.hpp"
#include "runtime/plan/cost/slowness.hpp"

namespace ferry {

struct Link;
struct Placement;

// Speeds that steer the cut into chunks. Every rank of a world uses the same ones.
struct Rates {
  int queues = 1;
  double link_bytes_per_second = 0;  // of each queue
  double chunk_seconds = 0;          // the fixed cost of a copy with its signal
  double gemm_flops = 0;             // of one rank
  double tile_seconds_per_k = 0;     // how long one tile takes, for each element of K
  int units = 1;                     // that `gemm_flops` come from
  bool row_by_row = false;           // 2D copies are so slow that chunks keep their rows whole
  bool sums_beside_gemm = false;     // a sum can start on the units that the GEMM does not use
  double launch_seconds = 2e-6;      // what one more small kernel adds to a stream
  double start_seconds = 6e-6;       // to set off a queue and to join it
  double trip_seconds = 1.5e-6;      // a kernel's, to a peer's memory and back
  // Of one workgroup. Its reads are held back by the link's latency, and its writes are not.
  double fetch_bytes_per_second = 9e9, send_bytes_per_second = 18e9;
  double memory_bytes_per_second = 3e12;  // of a local copy, read and written together
  // Of as many workgroups as a link can use, to one peer; 0 if it is an engine's.
  double copiers_bytes_per_second = 0;
  bool on_cpu = false;    // its workgroups are threads, which are no alternative to its engines
  bool measured = false;  // on this machine; otherwise all of these are assumed
  // By what share each GEMM takes longer than its model says.
  GemmGrid<float> own_excess{}, vendor_excess{};
  // An engine's 2D copy takes longer than a linear one by this share, and by this for each row.
  double rectangle_excess = 0, row_seconds = 0;
  int operand_bytes = 2;  // of the elements that `gemm_flops` is for

  double rectangle_seconds(double linear_seconds, double rows) const {
    return linear_seconds * (1 + rectangle_excess) + rows * row_seconds;
  }
  bool has_slow_rectangles() const { return rectangle_excess > 0 || row_seconds > 0; }

  // Workgroups that fill a link hold up the GEMM's own traffic, so they must be clearly quicker.
  double link_for_copiers() const {
    return 0.9 * (copiers_bytes_per_second > 0 ? copiers_bytes_per_second : link_bytes_per_second);
  }
};

// A link's speed changes with its load, so plans are made to suit these multiples of the time that
// the rates promise.
inline constexpr std::array kLinkSlowness{0.95, 1.15};

// For a rank that has `units` compute units and these kernels.
Rates make_rates(int queues, double link_bytes_per_second, double chunk_seconds,
                 const std::vector<GemmKernel>& kernels, int units);

// The GEMMs that every rank has.
struct GemmChoice {
  bool has_kernels = true;        // Ferry's own
  std::string no_vendor;          // why the vendor's cannot be used; empty if it can
  bool vendor_competes = false;   // it runs at its full speed
  bool compares_assumed = false;  // the two compete though their speeds are not measured
  bool searches_details = false;  // the planner tries other tiles and chunks than its rules give

  // What methods are compared with, as a rank's own kernels may differ from its peers'.
  std::vector<GemmKernel> kernels;
  Fp8Abilities fp8;

  bool has_vendor() const { return no_vendor.empty(); }
  // Whether a plan may take the vendor's without being told to.
  bool considers_vendor() const { return has_vendor() && (vendor_competes || !has_kernels); }
};

struct Hardware {
  Rates rates;
  bool prefer_ring = false;  // equal on every rank too
  // These two shape only the rank's own tiles, and may differ between ranks.
  std::vector<GemmKernel> kernels;
  int units = 1;
  Nodes nodes;          // equal on every rank
  GemmChoice gemms;     // likewise
  int most_queues = 0;  // likewise; if there are more than rates.queues, for a tuning to ask for
  bool peer_access = true;  // likewise; without it, ranks reach each other through host memory
};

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

// One rank's share of a device.
struct DeviceFigures {
  std::vector<GemmKernel> kernels;
  int units;
  double chunk_seconds;
  bool is_gpu;
};

// What one rank makes of its device and its links.
struct RankView {
  Rates rates;
  bool ring;
  int local_ranks;
  bool queues_are_set = false;  // their number is not for measuring to change
};
RankView view_of(const DeviceFigures& device, const LinkUse& links, int local_ranks);

// The rates of the first rank of the largest node; any rank can ask for the ring.
RankView agree_on(std::span<const RankView> views);

}  // namespace ferry
