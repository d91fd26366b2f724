// One operation as data, for every rank: its memory, its queues, and the work on its stream.
//
// An operation moves parts of one matrix: A for an AG-GEMM, C for the other GEMMs, and one row of
// all the elements for a collective. Plans speak of rectangles of that matrix; the executor turns
// those into addresses at each call.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

#include "kernels/common/gemm.hpp"
#include "kernels/common/round.hpp"
#include "runtime/nodes.hpp"
#include "runtime/plan/rect.hpp"

namespace ferry {

// ---- Memory ----

enum class Home {
  kInput,      // the caller's; it is filled, and only read
  kOutput,     // the caller's; the plan fills it
  kWorkspace,  // the peers on its node can always reach it
  kStaging,    // pinned host memory, where hops start and end
};

// Across nodes a rank has these multiples of the world's workspace_bytes, so that the size which
// serves a call on one node serves it there too.
inline constexpr int64_t kWorkspaceFactor = 2, kStagingFactor = 3;

inline constexpr int kWhole = -1;

// Memory that holds a rectangle of the matrix. No two areas of a rank share an element, but for
// what Plan::aliasing allows.
struct Area {
  Home home;
  Rect rect;
  int64_t offset = 0;    // of its first element, in elements from the start of its home
  int64_t pitch = 0;     // the caller's matrices bring their own
  int addend = kWhole;   // or the rank whose term of a sum it holds
  bool in_heap = false;  // peers can reach it

  bool is_callers() const { return home == Home::kInput || home == Home::kOutput; }
  // One past its last element, counted as `offset` is, if its rows are `ld` apart.
  int64_t end(int64_t ld) const { return offset + (rect.rows - 1) * ld + rect.columns; }
};

struct Place {
  int rank = -1;
  int area = -1;  // among Plan::areas[rank]

  explicit operator bool() const { return area >= 0; }
  bool operator==(const Place&) const = default;
};

// How a rank's output may lie over its input.
enum class Aliasing {
  kNone,
  kSameElements,  // where both hold an element of the matrix, it may be one piece of memory
  kAnyElements,
};

// ---- Queues ----

// On a queue; or on the stream, by compute units. One between equal addresses is left out.
struct CopyStep {
  Place to, from;
  Rect rect;
  int chunk = -1;  // for traces: the receiver's signal for it, or the sender's departure
};

struct SignalStep {
  int rank, index;
};

// Awaits one of the rank's own round signals.
struct WaitStep {
  int index;
};

// The network carries a whole area of the staging to one on another node.
struct NetworkCopy {
  Place to, from;

  bool operator==(const NetworkCopy&) const = default;
};

inline constexpr int kMaxNetworkCopies =
    2 * kMaxChunks;  // that one rank sends and receives in a round

// Both are for queues that the host drives. The first sets a hop off, as a signal would; the
// second awaits it, as a wait would.
struct SendStep {
  NetworkCopy copy;
};
struct ReceiveStep {
  NetworkCopy copy;
  int chunk;  // for faults: the signal that the receiver raises for it
};

using Step = std::variant<WaitStep, CopyStep, SignalStep, SendStep, ReceiveStep>;

// The numbers of the queues that fill and empty the staging. The others serve the node's ranks.
inline constexpr int kOutboundQueue = kMaxRanks, kInboundQueue = kMaxRanks + 1;

struct QueuePlan {
  int number;  // of the engine queue, if the host drives it
  std::vector<Step> steps;
};

// ---- The stream ----

// The handshake. It comes once, and only local copies may come before it.
struct MeetStep {};

enum class Issuer {
  kHost,    // engines, with commands from the host. A signal proves all earlier copies of its queue
  kKernel,  // engines, through the kernel queues. It awaits gates only, each releasing what follows
  kWorkgroups,  // workgroups. The stream joins them at once, or right after their GEMM
};

// Sets off RankPlan::queues[first] and the next, `count` in all. But for Issuer::kHost, a signal
// proves only the copy right before it.
struct StartStep {
  int first, count;
  Issuer issuer = Issuer::kHost;
  bool with_gemm = false;  // the next step is the GEMM, which opens their gates or runs them
};

struct JoinStep {
  int first, count;
};

struct GemmStep {};

// One call of the vendor's GEMM, for whole rows of the product. It reads the rectangle if the
// matrix is A, and writes it if it is C. It awaits nothing.
struct MultiplyStep {
  Place place;
  Rect rect;
  double seconds = 0;  // estimated
};

// Raises signal `index` at each rank whose bit is set, after all earlier work on the stream.
struct TellStep {
  uint64_t ranks;
  int index;
};

using Signals = std::bitset<kRoundSignals>;

// Every signal that others raise at a rank must be awaited by its stream.
struct AwaitStep {
  Signals signals;
};

// Sums the terms in rank order, adds the call's bias, and rounds once.
struct ReduceStep {
  Place to;
  std::vector<Place> from;
  Rect rect;
};

// Where an open call returns, for the caller's own kernels.
struct PauseStep {};

using StreamStep = std::variant<MeetStep, CopyStep, StartStep, JoinStep, GemmStep, TellStep,
                                AwaitStep, ReduceStep, PauseStep, MultiplyStep>;

// The areas that a GemmStep reads, if the matrix is A, or writes, if it is C. They stand for the
// pointers of the same names in GemmArgs.
struct Product {
  Place input, gathered, c;
  Reach reach = Reach::kNothing;
  std::vector<Place> remote;  // by rank
  int64_t first_row = 0;      // the row of C that is the schedule's row 0
};

struct RankPlan {
  std::vector<StreamStep> stream;
  std::vector<QueuePlan> queues;
  Schedule schedule{};
  Product product;
  int blocks_sent = 0;         // of the vendor's GEMM: its calls after which rows depart
  std::vector<Rect> landings;  // across nodes: what each signal of an open all-gather covers
  // Who raises each signal that the rank awaits, else kNobody. name_senders() fills it.
  std::array<uint8_t, kRoundSignals> senders{};
  bool passive = false;  // it only lends its heap, and has no steps
  bool staged = false;   // some of the caller's data takes an extra local copy
};

struct Plan {
  ferry_mover mover = FERRY_MOVER_ENGINE;
  ferry_issuer issuer = FERRY_ISSUER_AUTO;  // unless the mover is an engine
  ferry_form form = FERRY_FORM_AUTO;        // unless it is an all-reduce
  ferry_direction direction = FERRY_DIRECTION_PUSH;
  ferry_route route = FERRY_ROUTE_DIRECT;
  ferry_multiplier gemm = FERRY_MULTIPLIER_AUTO;  // unless it is a GEMM
  GemmKernel kernel{};                            // if that is Ferry's
  int workers = 0;
  int mover_units = 0;
  int64_t element_bytes = 2;
  Aliasing aliasing = Aliasing::kNone;
  Nodes nodes;
  std::vector<std::vector<Area>> areas;  // by rank
  std::vector<RankPlan> ranks;

  bool by_vendor() const { return gemm == FERRY_MULTIPLIER_VENDOR; }
  const Area& area(const Place& place) const { return areas[place.rank][place.area]; }
  Place add_area(int rank, const Area& area) {
    areas[rank].push_back(area);
    return {rank, static_cast<int>(areas[rank].size()) - 1};
  }
  // The most that any rank needs.
  int64_t bytes_in(Home home) const;
  int64_t workspace_bytes() const { return bytes_in(Home::kWorkspace); }
};

// Fills every rank's `senders` from the signals and tells that are addressed to it. The sender
// of what a rank fetches is the rank that it fetches from.
void name_senders(Plan& plan);

// The rank across the link that `rank` uses for this copy; itself if the copy is local.
inline int peer_of(const CopyStep& copy, int rank) {
  return copy.to.rank != rank ? copy.to.rank : copy.from.rank;
}

// The rank that the queue of this number mainly serves, and the reverse.
inline int peer_of_queue(int rank, int queue, int ranks) {
  return (rank + ranks - 1 - queue) % ranks;
}
inline int queue_of_peer(int rank, int peer, int ranks, int queues) {
  return (rank + ranks - 1 - peer) % ranks % queues;
}

// For std::visit.
template <typename... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};
template <typename... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

}  // namespace ferry
