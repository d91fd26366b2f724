// Executes a plan's queues on paper, for the checker and the cost model.
#pragma once

#include <bitset>
#include <vector>

#include "runtime/plan/plan.hpp"

namespace ferry {

struct Position {
  int rank = -1, queue = -1, step = -1;
};

// Calls visit(position, step) for each step that can ever run, and for a wait only after the signal
// that it awaits. Returns the waits at which queues stay stuck. Signal indices must be in range.
template <typename Visit>
std::vector<Position> walk_queues(const Plan& plan, Visit visit) {
  std::vector<Position> pending;
  for (int rank = 0; rank < std::ssize(plan.ranks); ++rank) {
    for (int queue = 0; queue < std::ssize(plan.ranks[rank].queues); ++queue) {
      pending.push_back({rank, queue, 0});
    }
  }
  std::vector<std::bitset<kRoundSignals>> raised(plan.ranks.size());
  const auto steps_of = [&](const Position& at) -> const std::vector<Step>& {
    return plan.ranks[at.rank].queues[at.queue];
  };
  for (bool moved = true; moved;) {
    moved = false;
    for (Position& at : pending) {
      for (; at.step < std::ssize(steps_of(at)); ++at.step, moved = true) {
        const Step& step = steps_of(at)[at.step];
        const auto* wait = std::get_if<WaitStep>(&step);
        if (wait && wait->index != WaitStep::kHandshake && !raised[at.rank][wait->index]) break;
        if (const auto* signal = std::get_if<SignalStep>(&step)) {
          raised[signal->rank].set(signal->index);
        }
        visit(at, step);
      }
    }
    std::erase_if(pending, [&](const Position& at) { return at.step == std::ssize(steps_of(at)); });
  }
  return pending;
}

}  // namespace ferry
