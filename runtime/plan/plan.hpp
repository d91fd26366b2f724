// One operation as data, for every rank: its memory, its queues, and the work on its stream.
//
// An operation works on some tensors: A and C for a GEMM, and one row of all the elements for a
// collective. Plans speak of rectangles of those tensors; the executor turns them into addresses at
// each call. What never moves, such as B, comes with the call and is not in the plan.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "base/indirect.hpp"
#include "kernels/common/gemm.hpp"
#include "kernels/common/mailbox.hpp"
#include "kernels/common/reduce.hpp"
#include "kernels/common/round.hpp"
#include "runtime/nodes.hpp"
#include "runtime/plan/area.hpp"
#include "runtime/plan/scale_layout.hpp"

namespace ferry {

// ---- Queues ----

// On a queue; or on the stream, by compute units. One between equal addresses is left out.
struct CopyStep {
  Place to, from;
  Rect rect;
  int chunk = -1;   // for traces: the receiver's signal for it, or the sender's output chunk
  int reader = -1;  // of a copy into the host buffer: the first peer that it is for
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

// That one rank sends and receives in a round.
inline constexpr int kMaxNetworkCopies = 2 * kMaxChunks;

// Both are for queues that the host drives. The first sets a copy off, as a signal would; the
// second awaits it, as a wait would.
struct SendStep {
  NetworkCopy copy;
};
struct ReceiveStep {
  NetworkCopy copy;
  int chunk;  // for faults: the signal that the receiver raises for it
};

// Without peer access, ranks signal through words in host memory, of which each has kRoundSignals.
// Both are for queues that the host drives.
struct HostSignalStep {
  int rank, word;
};
struct HostWaitStep {
  int word;
  int signal;  // for faults: the round signal that its queue raises next
};

using Step = std::variant<WaitStep, CopyStep, SignalStep, SendStep, ReceiveStep, HostSignalStep,
                          HostWaitStep>;

// The numbers of the queues that fill and empty the staging. The others serve the node's ranks.
inline constexpr int kOutboundQueue = kMaxRanks, kInboundQueue = kMaxRanks + 1;

struct QueuePlan {
  int number;  // of the engine queue, if the host drives it
  std::vector<Step> steps;
};

// ---- The stream ----

// The handshake. It comes once. Only copies may come before it: local ones, or into a mailbox.
struct MeetStep {
  // It awaits only that the peers have finished with their workspaces and signals, and they need
  // not have called yet. The rank hears their hellos before it leaves.
  bool early = false;
};

enum class Issuer {
  kHost,    // engines, with commands from the host. A signal proves all earlier copies of its queue
  kKernel,  // engines, through the kernel queues. It awaits gates only, each releasing what follows
  kWorkgroups,  // workgroups. The stream joins them at once, or right after their GEMM
};

// Sets off RankPlan::queues[first] and the next, `count` in all. But for Issuer::kHost, a signal
// proves only the copy right before it, and earlier scales that took the same link.
struct StartStep {
  int first, count;
  Issuer issuer = Issuer::kHost;
  // The next step opens their gates, or runs them: a GEMM, or the caller's kernels in a pause.
  bool with_next = false;
};

struct JoinStep {
  int first, count;
};

// One launch of Ferry's GEMM. The places stand for the pointers of the same names in GemmArgs.
struct TiledGemm {
  Place input, gathered, handed;  // of A
  Place c;
  Place scales;  // of A, if they move
  Reach reach = Reach::kNothing;
  std::vector<Place> remote;           // by rank
  int64_t row = 0, column = 0, k = 0;  // where the schedule's 0 lies in the whole tensors
  bool beside_handshake = false;       // tiles that await no chunk touch nothing of the round
  Indirect<Schedule> schedule;

  // Has it compute this part of C from this part of A.
  void multiply(const Rect& product, const Rect& factor, const Place& from, const Place& to);
};

// One call of the vendor's GEMM, for whole rows of its area of A.
struct VendorCall {
  Piece a, c;
  double seconds = 0;  // estimated
  int pair = 0;        // whose B it multiplies by, and whose columns `c` has
  Place scales;        // of A, if they move
};

using Signals = std::bitset<kRoundSignals>;

// What a sum of whole rows may go on to do (kernels/common/row_norm.hpp).
struct Norm {
  Place residual, normed;
  Place scales;  // if `normed` is FP8

  explicit operator bool() const { return static_cast<bool>(normed); }
  static Rect scales_of(const Rect& rows) { return {rows.row, rows.rows, 0, 1}; }
};

// Sums the terms in rank order, adds the call's bias, and rounds once. With a norm, `to` gets the
// total, and a finished sum may stand for the terms.
struct Sum {
  Piece to;
  std::vector<Place> terms;
  Signals awaited;       // before it reads: signals of queues that the host drives, and gates
  int gate = kNoSignal;  // a sum_gate(), that it opens once all is stored
  bool beside = false;   // it may start while the kernels right before it still run
  Norm norm;
};

// A kernel on the stream. compute.hpp lists what it reads, writes, awaits and opens.
struct ComputeStep {
  std::variant<TiledGemm, VendorCall, Sum> kernel;
};

// Raises signal `index` at each rank whose bit is set, after all earlier work on the stream.
struct TellStep {
  uint64_t ranks;
  int index;
};

// Every signal that others raise at a rank must be awaited by its stream.
struct AwaitStep {
  Signals signals;
};

// Where an open call returns, for the caller's own kernels.
struct PauseStep {};

using StreamStep = std::variant<MeetStep, CopyStep, StartStep, JoinStep, ComputeStep, TellStep,
                                AwaitStep, PauseStep>;

// The step's kernel if it is of this kind, else null.
template <typename Kernel, typename AnyStreamStep>
auto* kernel_of(AnyStreamStep& step) {
  auto* compute = std::get_if<ComputeStep>(&step);
  return compute != nullptr ? std::get_if<Kernel>(&compute->kernel) : nullptr;
}

struct RankPlan {
  std::vector<StreamStep> stream;
  std::vector<QueuePlan> queues;
  int chunks_received = 0, chunks_sent = 0;  // by a GEMM; only for reports
  std::vector<Landings::Rows> open_chunks;   // what each signal of an open all-gather covers
  // Who raises each signal that the rank awaits, else kNobody. name_senders() fills it.
  std::array<uint8_t, kRoundSignals> senders{};
  std::array<int64_t, kSpaces> allocated{};  // by space
  bool passive = false;                      // it only lends its heap, and has no steps
  bool staged = false;                       // some of the caller's data takes an extra local copy

  // Null if it has none.
  const TiledGemm* tiled_gemm() const;
  bool starts_early() const;
};

// How a plan of copies and sums runs in one kernel (kernels/common/exchange.hpp). Each workgroup
// runs all steps on one slice of every rectangle, and then on its next slice. Each handshake and
// each await is a barrier.
struct Slices {
  int32_t bytes = 0;
  int64_t count = 0;
  int groups = 0;  // that they are cut for, which becomes Plan::mover_units
  // The mailbox or the workspace. An area there is a slot, which holds one slice for each buffer of
  // each workgroup.
  Space space = Space::kMailbox;
  int buffers = 1;
  // Every rank's first step, or its last, is a barrier that runs once and not for each slice.
  bool opens = false, closes = false;
  // The slots are in the mailbox's inbox, and the sum polls them (kernels/common/polled_sum.hpp).
  bool polled = false;
  // With a norm a slice is whole rows; or, if it is polled, one of so many pieces of a row.
  int segments = 0;
  double seconds = 0;  // that the kernel is expected to take, with its barriers

  int64_t mailbox_bytes() const { return polled ? Mailbox::kInboxHalfBytes : Mailbox::kHalfBytes; }
};

inline constexpr int kEveryRank = -1;

struct Plan {
  Plan() = default;
  // Unless every rank is `active`, the others are passive.
  Plan(std::vector<Tensor> its_tensors, int rank_count, int active = kEveryRank);

  ferry_mover mover = FERRY_MOVER_ENGINE;
  ferry_issuer issuer = FERRY_ISSUER_AUTO;  // unless the mover is an engine
  ferry_form form = FERRY_FORM_AUTO;        // unless it is an all-reduce
  ferry_direction direction = FERRY_DIRECTION_PUSH;
  ferry_route route = FERRY_ROUTE_DIRECT;
  ferry_multiplier gemm = FERRY_MULTIPLIER_AUTO;  // unless it is a GEMM
  GemmKernel kernel{};                            // if that is Ferry's
  int workers = 0;
  int mover_units = 0;
  std::optional<Slices> slices;
  Aliasing aliasing = Aliasing::kNone;
  Nodes nodes;
  bool through_host = false;  // ranks reach only each other's host buffers and mailboxes
  std::vector<Tensor> tensors;
  std::shared_ptr<const ScaleLayout> a_scales;  // if they are one of them
  std::array<int64_t, kSpaces> needed{};        // by space: the most that any rank has allocated
  std::vector<std::vector<Area>> areas;         // by rank
  std::vector<RankPlan> ranks;

  bool by_vendor() const { return gemm == FERRY_MULTIPLIER_VENDOR; }
  // Whether the rank's GEMM would keep all other kernels off its device while it awaits a peer.
  bool holds_device_for_peers(const RankPlan& part) const;
  const Area& area(const Place& place) const { return areas[place.rank][place.area]; }
  bool copies_scales(const CopyStep& copy) const {
    return a_scales && area(copy.to).tensor == kAScales;
  }
  Place output_of(int rank, int tensor) const;  // the rank must have one
  int64_t bytes(const Piece& piece) const {
    return piece.rect.area() * element_bytes(tensors[area(piece.place).tensor].dtype);
  }
  // Whether it is the caller's, and peers reach it; and whether any area is.
  bool in_heap(const Area& area) const {
    const Tensor& tensor = tensors[area.tensor];
    return area.space == Space::kInput ? tensor.input_in_heap
                                       : area.space == Space::kOutput && tensor.output_in_heap;
  }
  bool lends_buffers() const {
    return std::ranges::any_of(tensors, [](const Tensor& tensor) {
      return tensor.input_in_heap || tensor.output_in_heap;
    });
  }

  Place add_area(int rank, const Area& area) {
    areas[rank].push_back(area);
    return {rank, static_cast<int>(areas[rank].size()) - 1};
  }
  // The same for memory that is not the caller's. The area gets the next free offset of its space.
  Place allocate(int rank, Area area, int64_t alignment = 1);
  // The same for a matrix that kernels use.
  Place add_workspace(int rank, int tensor, const Rect& rect, int addend = kWhole);
  // What the area takes of its space, in the unit of its offset, if its rows are `ld` apart.
  int64_t extent(const Area& area, int64_t ld) const;

  bool has_slots(Space space) const {
    return space == Space::kMailbox || (slices && slices->space == space);
  }
  // Of a space with slots, their number.
  int64_t bytes_in(Space space) const { return needed[static_cast<size_t>(space)]; }
  int64_t slot_bytes() const {
    return slices ? bytes_in(slices->space) * mover_units * slices->buffers * slices->bytes : 0;
  }
  int64_t workspace_bytes() const {
    if (has_slots(Space::kWorkspace)) return slot_bytes();
    return greater(bytes_in(Space::kWorkspace), bytes_in(Space::kHostBuffer) - kHostBufferSlack);
  }
};

// Fills every rank's `senders` from the signals and tells that are addressed to it. The sender
// of what a rank fetches is the rank that it fetches from.
void name_senders(Plan& plan);

// In a plan with slices, a first copy into a workspace that has no slots runs before the kernel.
inline int first_sliced_step(const Plan& plan, const RankPlan& part) {
  const auto* copy = part.stream.empty() ? nullptr : std::get_if<CopyStep>(&part.stream.front());
  const bool fills_workspace = copy != nullptr && plan.area(copy->to).space == Space::kWorkspace;
  return fills_workspace && !plan.has_slots(Space::kWorkspace) ? 1 : 0;
}

// The rank across the link that `rank` uses for this copy; itself if the copy is local.
inline int peer_of(const CopyStep& copy, int rank) {
  if (copy.reader >= 0) return copy.reader;
  return copy.to.rank != rank ? copy.to.rank : copy.from.rank;
}

// The rank that the queue of this number mainly serves, and the reverse.
inline int peer_of_queue(int rank, int queue, int ranks) {
  return (rank + ranks - 1 - queue) % ranks;
}
inline int queue_of_peer(int rank, int peer, int ranks, int queues) {
  return queues == 1 ? 0 : (rank + ranks - 1 - peer) % ranks % queues;
}

// For std::visit.
template <typename... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};
template <typename... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

}  // namespace ferry
