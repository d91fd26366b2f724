#include "runtime/plan/cost/cost_model.hpp"

#include <algorithm>
#include <limits>

#include "runtime/plan/compute.hpp"
#include "runtime/plan/cut/tiling.hpp"
#include "runtime/plan/walk.hpp"

namespace ferry {
namespace {

// AMD publishes 45 to 48 GB/s for a 64 GB/s MI300X link; PCIe and NVLink lose about as much.
constexpr double kLinkEfficiency = 0.75;

// When each step of a plan ends. Local copies and sums take no time.
class Timeline {
 public:
  Timeline(const Plan& plan, const Costs& costs, bool multiplies)
      : plan_(plan), costs_(costs), multiplies_(multiplies), raised_(plan.ranks.size()) {
    for (const RankPlan& part : plan.ranks) clocks_.emplace_back(1 + part.queues.size());
    walk(plan, [&](const Position& at) {
      const RankPlan& part = plan.ranks[at.rank];
      const auto run = [&](const auto& step) { this->advance(at, step); };
      at.queue == kStream ? std::visit(run, part.stream[at.step])
                          : std::visit(run, part.queues[at.queue].steps[at.step]);
    });
  }

  double end(int rank) const { return clocks_[rank].front(); }

  int last_sender(int rank) const {
    const auto& raised = raised_[rank];
    const auto* last = std::max_element(raised.data(), raised.data() + gate_signal(0));
    return *last > 0 ? plan_.ranks[rank].senders[last - raised.data()] : -1;
  }

 private:
  double& clock(const Position& at) { return clocks_[at.rank][1 + at.queue]; }
  void wait_until(const Position& at, double time) { clock(at) = std::max(clock(at), time); }

  double link_seconds(int from, int to, const Rect& rect) const {
    if (from == to) return 0;
    return static_cast<double>(rect.area()) * plan_.element_bytes /
           costs_.bytes_per_second(from, to);
  }

  template <typename Other>
  static void advance(const Position& /*at*/, const Other& /*step*/) {}

  void advance(const Position& at, const CopyStep& copy) {
    clock(at) += (at.queue != kStream ? costs_.chunk_seconds : 0) +
                 link_seconds(copy.from.rank, copy.to.rank, copy.rect);
  }
  void advance(const Position& at, const SignalStep& signal) {
    raised_[signal.rank][signal.index] = clock(at);
  }
  void advance(const Position& at, const WaitStep& wait) {
    wait_until(at, raised_[at.rank][wait.index]);
  }

  void advance(const Position& at, const TellStep& tell) {
    for_each_told(tell, [&](int told) { raised_[told][tell.index] = clock(at); });
  }
  void advance(const Position& at, const AwaitStep& await) {
    for (int index = 0; index < kRoundSignals; ++index) {
      if (await.signals[index]) wait_until(at, raised_[at.rank][index]);
    }
  }
  void advance(const Position& at, const StartStep& start) {
    for (int i = 0; i < start.count; ++i) clock({at.rank, start.first + i}) = clock(at);
  }
  void advance(const Position& at, const JoinStep& join) {
    for (int i = 0; i < join.count; ++i) wait_until(at, clock({at.rank, join.first + i}));
  }

  void advance(const Position& at, const ReduceStep& sum) {
    const double start = clock(at);
    for (const Place& term : sum.from)
      wait_until(at, start + link_seconds(term.rank, at.rank, sum.rect));
  }

  void advance(const Position& at, const MultiplyStep& call) {
    clock(at) += multiplies_ ? call.seconds : 0;
  }

  void advance(const Position& at, const GemmStep& /*gemm*/) {
    const RankPlan& part = plan_.ranks[at.rank];
    const Schedule& schedule = part.schedule;
    const double start = clock(at);
    // A GEMM that reads its peers does so again for each column of tiles.
    const int readings = ceil_div(schedule.n, schedule.tile_n);
    for (const auto& [place, rect] : gemm_reads(part)) {
      clock(at) += readings * link_seconds(place.rank, at.rank, rect);
    }
    for (const auto& [place, rect] : gemm_writes(part)) {
      wait_until(at, start + link_seconds(at.rank, place.rank, rect));
    }
    const double wave = multiplies_ ? tile_seconds(plan_.kernel, schedule.k) : 0;
    for (int gate = 0; gate < schedule.output_chunk_count; ++gate) {
      raised_[at.rank][gate_signal(gate)] =
          start + wave * ceil_div(schedule.output_chunk_ends[gate], plan_.workers);
    }
    if (!multiplies_) return;
    std::vector<double> arrivals(schedule.chunk_count);
    for (int c = 0; c < schedule.chunk_count; ++c) arrivals[c] = raised_[at.rank][c] - start;
    wait_until(at, start + gemm_finish(schedule, arrivals, plan_.kernel, plan_.workers));
  }

  const Plan& plan_;
  const Costs& costs_;
  bool multiplies_;
  std::vector<std::array<double, kRoundSignals>> raised_;
  std::vector<std::vector<double>> clocks_;  // by rank: its stream's, then its queues'
};

}  // namespace

double achieved_bytes_per_second(const Link& link, double otherwise) {
  if (link.mbps.value_or(0) == 0 || link.nominal) {
    return link.kind == LinkKind::kPcie ? kHostLinkBytesPerSecond : otherwise;
  }
  return kLinkEfficiency * 1e6 * static_cast<double>(link.mbps.value_or(0));
}

LinkUse use_of_links(std::span<const Placement> placements, int rank, int default_queues,
                     double default_bytes_per_second) {
  const int ranks = static_cast<int>(placements.size());
  if (ranks == 1) return {1, default_bytes_per_second};
  // With a link of its own to every peer, a rank drives them all at once. Where they share one, it
  // serves the peers in turn, so that the first shards land early.
  bool mesh = true;
  LinkUse use{default_queues, std::numeric_limits<double>::infinity()};
  for (int peer = 0; peer < ranks; ++peer) {
    if (peer == rank) continue;
    const Link& link = placements[peer].link;
    mesh = mesh && (link.path == LinkPath::kDirect || link.path == LinkPath::kSamePackage);
    use.ring = use.ring || placements[peer].ring;
    use.bytes_per_second =
        std::min(use.bytes_per_second, achieved_bytes_per_second(link, default_bytes_per_second));
  }
  if (use.ring) {
    use.bytes_per_second = achieved_bytes_per_second(placements[peer_of_queue(rank, 0, ranks)].link,
                                                     default_bytes_per_second);
  }
  use.queues = mesh ? ranks - 1 : std::min(use.queues, ranks - 1);
  return use;
}

int peer_to_place_for(std::span<const Placement> placements, int rank, int queue, int queues) {
  const int ranks = static_cast<int>(placements.size());
  for (int queue = queue; queue < ranks - 1; queue += queues) {
    const int peer = peer_of_queue(rank, queue, ranks);
    if (placements[peer].link.kind == LinkKind::kXgmi) return peer;
  }
  return peer_of_queue(rank, queue, ranks);
}

Estimate estimate(const Plan& plan, const Costs& costs) {
  const Timeline transfers(plan, costs, false), all(plan, costs, true);
  Estimate slowest{.overlapped = -1};
  for (int rank = 0; rank < std::ssize(plan.ranks); ++rank) {
    const RankPlan& part = plan.ranks[rank];
    const double overlapped = costs.round_seconds + all.end(rank);
    if (part.passive || overlapped <= slowest.overlapped) continue;
    const double transfer = transfers.end(rank);
    double gemm = part.schedule.strip_count > 0
                      ? gemm_finish(part.schedule, {}, plan.kernel, plan.workers)
                      : 0;
    for (const StreamStep& step : part.stream) {
      if (const auto* call = std::get_if<MultiplyStep>(&step)) gemm += call->seconds;
    }
    slowest = {rank,       transfer,
               gemm,       costs.round_seconds + transfer + gemm,
               overlapped, all.last_sender(rank)};
  }
  return slowest;
}

}  // namespace ferry
