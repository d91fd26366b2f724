// The most recently used plans, each checked once. A captured graph holds its own copy of all that
// it needs, so any entry may be dropped.
#pragma once

#include <list>
#include <memory>

#include "runtime/plan/plan.hpp"
#include "runtime/world/routes.hpp"

namespace ferry {

class PlanCache {
 public:
  // The result's `ranks` holds this rank's part alone.
  std::shared_ptr<const Plan> get(const AgGemmProblem& problem, const Routes& routes, int units);

 private:
  static constexpr size_t kCapacity = 256;
  struct Entry {
    int units;
    AgGemmProblem problem;
    std::shared_ptr<const Plan> plan;
  };
  std::list<Entry> entries_;  // newest first
};

}  // namespace ferry
