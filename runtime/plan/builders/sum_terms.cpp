#include "runtime/plan/builders/sum_terms.hpp"

#include <algorithm>

#include "runtime/plan/builders/queue_builder.hpp"
#include "runtime/plan/compute.hpp"
#include "runtime/plan/cut/output_chunks.hpp"

namespace ferry {
namespace {

class SumBuilder {
 public:
  SumBuilder(const GemmProblem& problem, const Hardware& hardware, Plan& plan, const SumCut& cut,
             const std::vector<Place>& outputs)
      : problem_(problem),
        hardware_(hardware),
        plan_(plan),
        cut_(cut),
        outputs_(outputs),
        ranks_(problem.ranks),
        terms_(ranks_, std::vector<Place>(ranks_)) {
    for (int rank = 0; rank < ranks_; ++rank) parts_.push_back(part_of_c(problem, cut.split, rank));
  }

  std::vector<PendingSums> run() {
    for (int sender = 0; sender < ranks_; ++sender) {
      const Rect product = computed_by(problem_, plan_, sender);
      for (int rank = 0; rank < ranks_ && product.area() > 0; ++rank) {
        terms_[rank][sender] =
            has_sums()
                ? plan_.add_workspace(rank, kC, rank == sender ? product : parts_[rank], sender)
                : outputs_[rank];
      }
    }
    const std::vector<Pending> pending =
        multiply_and_send(problem_, hardware_, plan_,
                          {.split = cut_.split,
                           .target = [&](int sender, int rank) { return terms_[rank][sender]; },
                           .product = [&](int rank) { return terms_[rank][rank]; },
                           .signalled = std::bind_front(&SumBuilder::signalled, this)});
    std::vector<PendingSums> all;
    all.reserve(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) {
      all.push_back({pending[rank], {}});
      if (has_sums() && parts_[rank].area() > 0) all.back().sums = sums_of(rank);
    }
    return all;
  }

 private:
  bool has_sums() const { return ranks_ > 1 || problem_.normed; }

  // Tiles reach the next rank first, and the vendor's calls last.
  bool comes_in_pieces(int distance) const {
    const int turn = plan_.by_vendor() ? ranks_ - distance : distance;
    return cut_.split != FERRY_DIMENSION_M || turn + hardware_.rates.queues >= ranks_;
  }

  void signalled(int sender, int receiver, std::vector<Signalled>& pieces) const {
    const int distance = (receiver + ranks_ - sender) % ranks_;
    if (!comes_in_pieces(distance))
      return pieces.push_back({parts_[receiver], done_signal(sender)});
    const int first = ranks_ + (distance - 1) * (cut_.count() - 1);
    for (int index = 0; index < cut_.count(); ++index) {
      const Rect rect = cut_.piece(parts_[receiver], index);
      if (rect.area() > 0) pieces.push_back({rect, first + index});
    }
    pieces.back().signal = done_signal(sender);
  }

  // The rank's GEMM, if its sums may start before that has ended.
  TiledGemm* gemm_to_overtake(int rank) const {
    const bool may = ranks_ > 1 && hardware_.rates.sums_beside_gemm &&
                     plan_.issuer == FERRY_ISSUER_HOST &&
                     problem_.tuning.phases == FERRY_PHASES_OVERLAPPED;
    return may ? kernel_of<TiledGemm>(plan_.ranks[rank].stream.back()) : nullptr;
  }

  // Where the terms come whole, the pieces follow the rank's own tiles. Rows that share their tiles
  // with a peer's go with their neighbours.
  std::vector<Rect> pieces_of(int rank, const TiledGemm* gemm, int first_own_chunk) const {
    const Rect& part = parts_[rank];
    std::vector<Rect> pieces;
    if (cut_.count() > 1 || gemm == nullptr ||
        first_own_chunk == gemm->schedule->output_chunk_count) {
      for (int index = 0; index < cut_.count(); ++index) pieces.push_back(cut_.piece(part, index));
      std::erase_if(pieces, [](const Rect& rect) { return rect.area() == 0; });
      return pieces;
    }
    const Schedule& schedule = *gemm->schedule;
    const Strip& own = schedule.strips[schedule.strip_count - 1];
    for (int chunk = first_own_chunk; chunk < schedule.output_chunk_count; ++chunk) {
      const Rect rect = output_chunk_rect(*gemm, chunk);
      const int64_t top = rect.row == own.begin ? part.row : rect.row;
      const int64_t end = rect.row_end() == own.end ? part.row_end() : rect.row_end();
      pieces.push_back({top, end - top, rect.column, rect.columns});
    }
    return problem_.normed ? in_whole_rows(pieces, part) : pieces;
  }

  // A norm takes a row once the last piece that has any of it is due.
  static std::vector<Rect> in_whole_rows(std::span<const Rect> pieces, const Rect& part) {
    std::vector<Rect> rows;
    for (int64_t row = part.row; !pieces.empty();) {
      pieces = pieces.subspan(1);
      int64_t end = part.row_end();
      for (const Rect& later : pieces) end = std::min(end, later.row);
      if (end > row) rows.push_back({row, end - row, part.column, part.columns});
      row = std::max(row, end);
    }
    return rows;
  }

  std::vector<Sum> sums_of(int rank) {
    TiledGemm* gemm = gemm_to_overtake(rank);
    const int sent = gemm != nullptr ? gemm->schedule->output_chunk_count : 0;
    if (gemm != nullptr) {
      // A piece of its own must save more than its launch.
      const Rates& rates = hardware_.rates;
      const auto bytes = static_cast<double>((ranks_ + 1) * problem_.c_bytes());
      const double least = rates.launch_seconds * rates.memory_bytes_per_second / bytes;
      if (!add_own_chunks(*gemm->schedule, plan_.workers, static_cast<int64_t>(least)))
        gemm = nullptr;
    }
    std::vector<Place> terms = terms_[rank];
    std::erase(terms, Place{});
    std::vector<Sum> sums;
    for (const Rect& rect : pieces_of(rank, gemm, sent)) {
      sums.push_back({.to = {outputs_[rank], rect}, .terms = terms, .beside = gemm != nullptr});
    }
    if (plan_.issuer != FERRY_ISSUER_HOST) return sums;

    const auto guard = [&](const Signalled& piece) {
      for (Sum& sum : sums) {
        if (sum.to.rect.overlap(piece.rect) > 0) sum.awaited.set(piece.signal);
      }
    };
    std::vector<Signalled> pieces;
    for (const Place& term : terms) {
      const int sender = plan_.area(term).addend;
      pieces.clear();
      if (sender != rank) signalled(sender, rank, pieces);
      std::ranges::for_each(pieces, guard);
    }
    for (int chunk = 0; gemm != nullptr && chunk < gemm->schedule->output_chunk_count; ++chunk) {
      guard({output_chunk_rect(*gemm, chunk), gate_signal(chunk)});
    }
    return sums;
  }

  const GemmProblem& problem_;
  const Hardware& hardware_;
  Plan& plan_;
  const SumCut& cut_;
  const std::vector<Place>& outputs_;
  int ranks_;
  std::vector<Rect> parts_;                // by rank
  std::vector<std::vector<Place>> terms_;  // by receiver, and then by sender
};

}  // namespace

int most_sum_pieces(const GemmProblem& problem) {
  const int signals = kMaxChunks - problem.ranks;
  return std::min(1 + signals / std::max(problem.ranks - 1, 1), kMaxSumGates);
}

std::vector<PendingSums> multiply_for_sums(const GemmProblem& problem, const Hardware& hardware,
                                           Plan& plan, const SumCut& cut,
                                           const std::vector<Place>& outputs) {
  return SumBuilder(problem, hardware, plan, cut, outputs).run();
}

void multiply_and_sum(const GemmProblem& problem, const Hardware& hardware, Plan& plan,
                      ferry_dimension split, const std::vector<Place>& outputs,
                      const NormAreas* norm) {
  const SumCut cut = cut_sums(problem, hardware.rates, plan, split, most_sum_pieces(problem));
  std::vector<PendingSums> all = multiply_for_sums(problem, hardware, plan, cut, outputs);
  for (int rank = 0; rank < problem.ranks; ++rank) {
    RankPlan& part = plan.ranks[rank];
    for (Sum& sum : all[rank].sums) {
      if (norm != nullptr) sum = norm->normalising(std::move(sum), norm->outputs(rank));
      append(part, std::move(sum));
    }
    // The rank can vacate only once its queues have read their last. A lone engine can say so
    // itself, which is quicker than a launch behind the join.
    JoinStep& join = all[rank].join;
    if (join.count > 0 && hardware.rates.queues == 1 && hardware.peer_access) {
      part.queues.back().steps.emplace_back(SignalStep{rank, done_signal(rank)});
      all[rank].awaited.set(done_signal(rank));
    } else if (hardware.peer_access) {
      append(part, std::exchange(join, {}));
    }
    append(part, AwaitStep{all[rank].awaited});
    append(part, join);
  }
}

// The rank's own product, and its part of each peer's.
int64_t workspace_to_sum(const GemmProblem& problem, ferry_dimension split) {
  int64_t rows = 0;
  for (int rank = 0; rank < problem.ranks; ++rank) {
    rows = std::max(rows, part_of_c(problem, split, rank).rows);
  }
  return workspace_for(problem.m.size + (problem.ranks - 1) * rows, problem.n.size,
                       problem.c_dtype);
}

}  // namespace ferry
