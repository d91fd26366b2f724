#include "runtime/ops/plan_cache.hpp"

#include "runtime/plan/ag_gemm.hpp"
#include "runtime/plan/checker.hpp"

namespace ferry {

std::shared_ptr<const Plan> PlanCache::get(const AgGemmProblem& problem, const Routes& routes,
                                           int units) {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.units == units && entry.problem == problem;
  });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return found->plan;
  }
  Plan plan = plan_ag_gemm(problem, routes.hardware(units));
  if (const std::optional<std::string> flaw = find_flaw(plan)) {
    fail(FERRY_ERROR_INTERNAL, "the planner made an unsafe plan: {}", *flaw);
  }
  plan.ranks = std::vector<RankPlan>{plan.ranks[problem.rank]};
  if (entries_.size() == kCapacity) entries_.pop_back();
  entries_.push_front({units, problem, std::make_shared<const Plan>(std::move(plan))});
  return entries_.front().plan;
}

}  // namespace ferry
