// What every planner uses to write a rank's queues and its stream.
#pragma once

#include "runtime/plan/plan.hpp"

namespace ferry {

inline Issuer issuer_of(const Plan& plan) {
  if (plan.mover != FERRY_MOVER_ENGINE) return Issuer::kWorkgroups;
  return plan.issuer == FERRY_ISSUER_KERNEL ? Issuer::kKernel : Issuer::kHost;
}

// The steps that a rank gives to each of its queues.
class QueueBuilder {
 public:
  QueueBuilder(int rank, int ranks, int queues) : rank_(rank), ranks_(ranks), steps_(queues) {}

  std::vector<Step>& to(int peer) {
    const auto queues = static_cast<int>(steps_.size());
    std::vector<Step>& steps = steps_[queue_of_peer(rank_, peer, ranks_, queues)];
    // Room for two chunks of each peer, as growing from nothing costs more than filling it.
    if (steps.capacity() == 0) steps.reserve(size_t{4} * ceil_div(ranks_, queues));
    return steps;
  }

  // Adds those that have steps to the rank's queues, and starts them. Returns the step that joins
  // them, whose count may be 0.
  JoinStep start(RankPlan& part, Issuer issuer, bool with_next = false) && {
    JoinStep join{static_cast<int>(part.queues.size()), 0};
    part.queues.reserve(steps_.size());
    for (int number = 0; number < std::ssize(steps_); ++number) {
      if (steps_[number].empty()) continue;
      part.queues.push_back({number, std::move(steps_[number])});
      ++join.count;
    }
    if (join.count > 0)
      part.stream.emplace_back(StartStep{join.first, join.count, issuer, with_next});
    return join;
  }

 private:
  int rank_, ranks_;
  std::vector<std::vector<Step>> steps_;
};

// Each of these appends a step to the rank's stream, unless it would do nothing.
inline void append(RankPlan& part, const JoinStep& join) {
  if (join.count > 0) part.stream.emplace_back(join);
}
inline void append(RankPlan& part, const TellStep& tell) {
  if (tell.ranks != 0) part.stream.emplace_back(tell);
}
inline void append(RankPlan& part, const AwaitStep& await) {
  if (await.signals.any()) part.stream.emplace_back(await);
}
inline void append(RankPlan& part, const CopyStep& copy) {
  if (copy.rect.area() > 0) part.stream.emplace_back(copy);
}
inline void append(RankPlan& part, Sum sum) {
  if (sum.to.rect.area() > 0) part.stream.emplace_back(ComputeStep{std::move(sum)});
}
inline void append(RankPlan& part, TiledGemm gemm) {
  part.stream.emplace_back(ComputeStep{std::move(gemm)});
}
inline void append(RankPlan& part, const VendorCall& call) {
  part.stream.emplace_back(ComputeStep{call});
}

// Copies what `whole` has before and after `own`, which spans all its rows or all its columns.
inline void copy_around(RankPlan& part, const Place& to, const Place& from, const Rect& whole,
                        const Rect& own) {
  Rect before = whole, after = whole;
  if (own.columns == whole.columns) {
    before.rows = own.row - whole.row;
    after = {own.row_end(), whole.row_end() - own.row_end(), whole.column, whole.columns};
  } else {
    before.columns = own.column - whole.column;
    after = {whole.row, whole.rows, own.column_end(), whole.column_end() - own.column_end()};
  }
  append(part, CopyStep{to, from, before});
  append(part, CopyStep{to, from, after});
}

}  // namespace ferry
