#include "runtime/plan/cost/cost_model.hpp"

#include <algorithm>

#include "runtime/plan/compute.hpp"
#include "runtime/plan/walk.hpp"

namespace ferry {
namespace {

// When each step of a plan ends. Local copies and sums take no time.
class Timeline {
 public:
  Timeline(const Plan& plan, const PlanEffects& effects, const Costs& costs, bool multiplies)
      : plan_(plan),
        effects_(effects),
        costs_(costs),
        multiplies_(multiplies),
        raised_(plan.ranks.size()) {
    for (const RankPlan& part : plan.ranks) clocks_.emplace_back(1 + part.queues.size());
    const Walk all = walk(plan, effects);
    for (const Run& run : all.runs) {
      const RankPlan& part = plan.ranks[run.first.rank];
      for (Position at = run.first; at.step < run.end; ++at.step) {
        const auto take = [&](const auto& step) { this->advance(at, step); };
        at.queue == kStream ? std::visit(take, part.stream[at.step])
                            : std::visit(take, part.queues[at.queue].steps[at.step]);
      }
    }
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

  double link_seconds(int from, int to, const Piece& piece) const {
    if (from == to) return 0;
    return static_cast<double>(plan_.bytes(piece)) / costs_.bytes_per_second(from, to);
  }

  template <typename Other>
  static void advance(const Position& /*at*/, const Other& /*step*/) {}

  void advance(const Position& at, const CopyStep& copy) {
    clock(at) += (at.queue != kStream ? costs_.chunk_seconds : 0) +
                 link_seconds(copy.from.rank, copy.to.rank, {copy.to, copy.rect});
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

  void advance(const Position& at, const ComputeStep& step) {
    const Effects& effects = effects_.at(at.rank, at.step);
    const double start = clock(at);
    for (const Piece& piece : effects.reads) {
      wait_until(at, (effects.reads_in_turn ? clock(at) : start) +
                         effects.readings * link_seconds(piece.place.rank, at.rank, piece));
    }
    for (const Piece& piece : effects.writes) {
      wait_until(at, start + link_seconds(at.rank, piece.place.rank, piece));
    }
    for (const Guard& gate : effects.opens) {
      raised_[at.rank][gate.signal] = start + (multiplies_ ? gate.seconds : 0);
    }
    if (!multiplies_) return;
    std::vector<double> arrivals;
    arrivals.reserve(effects.awaits.size());
    for (const Guard& chunk : effects.awaits)
      arrivals.push_back(raised_[at.rank][chunk.signal] - start);
    wait_until(at, start + seconds_of(plan_, step, arrivals));
  }

  const Plan& plan_;
  const PlanEffects& effects_;
  const Costs& costs_;
  bool multiplies_;
  std::vector<std::array<double, kRoundSignals>> raised_;
  std::vector<std::vector<double>> clocks_;  // by rank: its stream's, then its queues'
};

}  // namespace

Estimate estimate(const Plan& plan, const Costs& costs) {
  const PlanEffects effects(plan);
  const Timeline transfers(plan, effects, costs, false), all(plan, effects, costs, true);
  Estimate slowest{.overlapped = -1};
  for (int rank = 0; rank < std::ssize(plan.ranks); ++rank) {
    const RankPlan& part = plan.ranks[rank];
    const double overlapped = costs.round_seconds + all.end(rank);
    if (part.passive || overlapped <= slowest.overlapped) continue;
    const double transfer = transfers.end(rank);
    double gemm = 0;
    for (const StreamStep& step : part.stream) {
      if (const auto* compute = std::get_if<ComputeStep>(&step))
        gemm += seconds_of(plan, *compute, {});
    }
    slowest = {rank,       transfer,
               gemm,       costs.round_seconds + transfer + gemm,
               overlapped, all.last_sender(rank)};
  }
  return slowest;
}

}  // namespace ferry
