// Chooses how a collective is done, from what every rank agrees on.
#pragma once

#include "runtime/plan/collective_problem.hpp"

namespace ferry {

struct Method {
  ferry_mover mover;
  ferry_direction direction;  // of an all-reduce: that of its last stage
  ferry_form form = FERRY_FORM_AUTO;
  int units = 0;
  bool lends = true;  // peers use a buffer in the heap where it is
};

// Refuses a call that no method could serve.
void require_sense(const CollectiveProblem& problem);

// The best first. A second, which needs no workspace, follows if the tuning allows it. Refuses a
// tuning that makes no sense.
std::vector<Method> choose_methods(const CollectiveProblem& problem, const Hardware& hardware);

}  // namespace ferry
