// GEMM-AR: each rank's product is a term of C. In one stage, every rank sums all of every term. In
// two, each sums a part as in GEMM-RS, and sends every piece of it to all peers once it is summed.
// With a norm, it normalises that part, and sends the norm's results.
#include <algorithm>

#include "runtime/plan/builders/queue_builder.hpp"
#include "runtime/plan/builders/sum_terms.hpp"

namespace ferry {
namespace {

// One stage takes a whole C for each rank, for which the workspace has room up to this size.
constexpr int64_t kOneStageBytes = 256 << 10;

bool fits_one_stage(const GemmProblem& problem) {
  return problem.ranks <= 2 || workspace_for_c(problem) <= kOneStageBytes;
}

// What a rank makes of its part of C: where it has that, and where each peer gets it.
struct Gathered {
  Place own;
  std::vector<Place> targets;  // by rank
};

// One rank's sums, and their way to its peers, where they are the chunk of its own number.
class SecondStage {
 public:
  SecondStage(const GemmProblem& problem, const Rates& rates, Plan& plan,
              std::vector<Gathered> results, int rank)
      : problem_(problem),
        rates_(rates),
        plan_(plan),
        results_(std::move(results)),
        part_(plan.ranks[rank]),
        rank_(rank),
        ranks_(problem.ranks),
        own_(part_of_c(problem, FERRY_DIMENSION_M, rank)) {}

  Pending write(PendingSums pending) {
    const bool gated = can_join_first_stage();
    const int count = static_cast<int>(pending.sums.size());
    JoinStep& join = pending.join;
    for (int index = 0; index < count; ++index) {
      Sum& sum = pending.sums[index];
      const Rect piece = sum.to.rect;
      QueueBuilder queues(rank_, ranks_, rates_.queues);
      send(piece, index, count, queues);
      sum.gate = gated ? sum_gate(index) : kNoSignal;
      sum.beside = sum.beside && (gated || index == 0);
      append(part_, std::move(sum));
      if (gated) {
        append_behind_gate(queues, sum_gate(index));
      } else {
        const JoinStep started = std::move(queues).start(part_, issuer_of(plan_));
        join = {join.count > 0 ? join.first : started.first, join.count + started.count};
      }
      if (issuer_of(plan_) != Issuer::kHost) append(part_, std::exchange(join, {}));
    }
    if (count > 0 && tells()) {
      const uint64_t all = ~uint64_t{0} >> (64 - ranks_);
      append(part_, TellStep{all & ~(uint64_t{1} << rank_), rank_});
    }
    for (int peer = 0; peer < ranks_; ++peer) {
      if (peer != rank_ && part_of_c(problem_, FERRY_DIMENSION_M, peer).area() > 0)
        pending.awaited.set(peer);
    }
    return {join, pending.awaited};
  }

 private:
  // Unless the host drives a queue, its signal would prove only the last result.
  bool tells() const { return results_.size() > 1 && issuer_of(plan_) != Issuer::kHost; }

  // Whether the GEMM's gates hold a queue to every peer, which the sums' gates can hold too.
  bool can_join_first_stage() const {
    return rates_.sums_beside_gemm && plan_.issuer == FERRY_ISSUER_HOST &&
           part_.tiled_gemm() != nullptr && problem_.tuning.phases == FERRY_PHASES_OVERLAPPED &&
           std::ssize(part_.queues) == std::min(rates_.queues, ranks_ - 1);
  }

  // Only a queue's first peer takes pieces. All is summed before the others' turn.
  // Through host memory one copy serves all peers, so they must take the same.
  void send(const Rect& piece, int index, int count, QueueBuilder& queues) const {
    for (int d = 1; d < ranks_; ++d) {
      const int peer = (rank_ + ranks_ - d) % ranks_;
      const bool in_pieces = plan_.through_host || d <= rates_.queues, last = index + 1 == count;
      if (!in_pieces && !last) continue;
      std::vector<Step>& steps = queues.to(peer);
      for (const auto& [own, targets] : results_) {
        const Rect rect = (in_pieces ? piece : own_).intersection(plan_.area(own).rect);
        steps.emplace_back(CopyStep{targets[peer], own, rect, rank_});
      }
      if (last && !tells()) steps.emplace_back(SignalStep{peer, rank_});
    }
  }

  void append_behind_gate(QueueBuilder& queues, int gate) {
    for (QueuePlan& queue : part_.queues) {
      queue.steps.emplace_back(WaitStep{gate});
      std::ranges::copy(queues.to(peer_of_queue(rank_, queue.number, ranks_)),
                        std::back_inserter(queue.steps));
    }
  }

  const GemmProblem& problem_;
  const Rates& rates_;
  Plan& plan_;
  std::vector<Gathered> results_;
  RankPlan& part_;
  int rank_, ranks_;
  Rect own_;
};

std::vector<PendingSums> first_stage(const GemmProblem& problem, const Hardware& hardware,
                                     Plan& plan, const std::vector<Place>& outputs) {
  const SumCut cut =
      cut_sums(problem, hardware.rates, plan, FERRY_DIMENSION_M, most_sum_pieces(problem));
  return multiply_for_sums(problem, hardware, plan, cut, outputs);
}

// Peers push the results to the workspace, since an engine cannot be called back from a caller's
// buffer after a fault. Through host memory it is the rank's own engine that brings them.
void plan_with_norm(const GemmProblem& problem, const Hardware& hardware, Plan& plan,
                    const NormAreas& norm, bool two_stage) {
  const int ranks = problem.ranks;
  const Rect whole = problem.c_of(0);
  const std::vector<Place> no_c(ranks);
  if (!two_stage)
    return multiply_and_sum(problem, hardware, plan, FERRY_DIMENSION_NONE, no_c, &norm);

  std::vector<PendingSums> all = first_stage(problem, hardware, plan, no_c);
  std::vector<NormResults> landings(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    landings[rank] = plan.through_host ? norm.outputs(rank) : norm.allocate(rank, whole);
  }
  for (int rank = 0; rank < ranks; ++rank) {
    const NormResults& outputs = norm.outputs(rank);
    std::vector<Gathered> results;
    for (const Place& output : outputs) {
      std::vector<Place> targets(ranks);
      for (int peer = 0; peer < ranks; ++peer) targets[peer] = landings[peer][results.size()];
      results.push_back({output, std::move(targets)});
    }
    for (Sum& sum : all[rank].sums) sum = norm.normalising(std::move(sum), outputs);
    const Pending pending =
        SecondStage(problem, hardware.rates, plan, results, rank).write(std::move(all[rank]));

    RankPlan& part = plan.ranks[rank];
    append(part, AwaitStep{pending.awaited});
    part.staged = !plan.through_host;
    for (const auto& [output, targets] : results) {
      const Rect own = norm.rect_of(output, part_of_c(problem, FERRY_DIMENSION_M, rank));
      if (part.staged) copy_around(part, output, targets[rank], plan.area(output).rect, own);
    }
    append(part, pending.join);
  }
}

void plan_gemm_ar(const GemmProblem& problem, const Hardware& hardware, Plan& plan) {
  const bool two_stage = plan.form == FERRY_FORM_TWO_STAGE && problem.ranks > 1;
  if (problem.normed) {
    const NormAreas norm(plan, kC, problem.c_of(0), *problem.normed);
    return plan_with_norm(problem, hardware, plan, norm, two_stage);
  }
  const OutputAreas outputs(problem, plan, two_stage);
  if (!two_stage)
    return multiply_and_sum(problem, hardware, plan, FERRY_DIMENSION_NONE, outputs.c());
  std::vector<PendingSums> all = first_stage(problem, hardware, plan, outputs.c());
  std::vector<Pending> pending(problem.ranks);
  for (int rank = 0; rank < problem.ranks; ++rank) {
    Gathered c{outputs.c()[rank], std::vector<Place>(problem.ranks)};
    for (int peer = 0; peer < problem.ranks; ++peer) c.targets[peer] = outputs.target(rank, peer);
    pending[rank] = SecondStage(problem, hardware.rates, plan, {std::move(c)}, rank)
                        .write(std::move(all[rank]));
  }
  outputs.finish(pending, [&](int rank) { return part_of_c(problem, FERRY_DIMENSION_M, rank); });
}

// Enough for the form that a smaller call would get, too.
int64_t gemm_ar_workspace(const GemmProblem& problem) {
  const int64_t whole = workspace_for_c(problem);
  const bool one_stage = problem.tuning.form == FERRY_FORM_ONE_STAGE;
  const int64_t landed =
      problem.normed ? workspace_for_norm(problem.m.size, problem.n.size, problem.c_dtype) : whole;
  return std::max(workspace_to_sum(problem, FERRY_DIMENSION_M) + landed,
                  problem.ranks * (one_stage ? whole : std::min(whole, kOneStageBytes)));
}

}  // namespace

extern const GemmPlanner kGemmAr{
    .plan = plan_gemm_ar, .workspace = gemm_ar_workspace, .fits_one_stage = fits_one_stage};

}  // namespace ferry
