#include "runtime/plan/gemm_planner.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "runtime/plan/builders/early_start.hpp"
#include "runtime/plan/builders/host_route.hpp"
#include "runtime/plan/choose/gemm_hardware.hpp"
#include "runtime/plan/choose/gemm_refusals.hpp"
#include "runtime/plan/choose/gemm_search.hpp"
#include "runtime/plan/cost/cost_model.hpp"

namespace ferry {
namespace {

Plan plan_by(const GemmMethod& method, GemmProblem problem, Hardware hardware) {
  problem = with_details(std::move(problem), method.details, hardware);
  if (method.in_series && problem.tuning.phases == FERRY_PHASES_OVERLAPPED) {
    problem.tuning.phases = FERRY_PHASES_SERIAL;
  }
  const ferry_direction asked = problem.tuning.direction;
  if (!hardware.peer_access) {
    problem = pushed_by_engines(std::move(problem));
    hardware.rates.sums_beside_gemm = false;  // a rank starts to receive between its kernels
  }
  Plan plan({{problem.a_dtype}, {problem.c_dtype}}, problem.ranks,
            problem.passive_peers ? problem.rank : kEveryRank);
  plan.nodes = hardware.nodes;
  plan.through_host = !hardware.peer_access;
  adopt_method(method, problem, hardware, plan);
  problem.op().planner.plan(problem, hardware, plan);
  // Beside mover load, workgroups copy only what the GEMM cannot reach.
  const auto copies = [](const RankPlan& part) { return !part.queues.empty(); };
  if (std::ranges::none_of(plan.ranks, copies)) plan.mover_units = 0;
  start_early_if_safe(plan);
  name_senders(plan);
  if (plan.through_host) {
    route_through_host(plan, hardware.rates);
    plan.direction = std::max(plan.direction, asked);
  }
  return plan;
}

// The whole call as its busiest rank has it, with nothing that may differ between ranks.
GemmProblem as_agreed(GemmProblem problem, bool searches) {
  problem.tuning.phases = FERRY_PHASES_OVERLAPPED;
  if (problem.passive_peers) return problem;
  const auto work = [&](int rank) {
    return static_cast<double>(problem.product_of(rank).area()) *
           static_cast<double>(problem.b_of(rank).columns);
  };
  problem.rank = 0;
  for (int rank = 1; rank < problem.ranks; ++rank) {
    if (work(rank) > work(problem.rank)) problem.rank = rank;
  }
  // The heap changes a plan only where peers use the matrix there, and then ranks must agree on it.
  const bool may_be_used = problem.moves_a() || problem.tuning.form != FERRY_FORM_ONE_STAGE;
  problem.in_heap = problem.in_heap && searches && may_be_used;
  problem.hands_over_a = problem.ld_differs = false;
  problem.scales_suit = problem.a_scaling != FERRY_SCALING_TENSOR;
  problem.in_place = InPlace::kIfNoMoreTiles;
  if (problem.has_thin_b()) problem.b_layout = FERRY_LAYOUT_NK;
  return problem;
}

// Plans and estimates each method that could still win. The quickest comes first in the result.
std::vector<RatedMethod> compare(const std::vector<GemmMethod>& methods, const GemmProblem& problem,
                                 Hardware hardware) {
  hardware.kernels = hardware.gemms.kernels;
  hardware.units = hardware.rates.units;
  const auto rate = [&](const GemmMethod& method) {
    try {
      return expected_seconds(plan_by(method, problem, hardware), {hardware.rates});
    } catch (const Error&) {
      return kRefused;  // if every method is, planning the first one says why
    }
  };
  std::vector<RatedMethod> rated;
  double best = kRefused;
  const bool searches = has_open_details(problem, hardware);
  const double hope = searches ? 1.1 : 1;  // that other details beat a method's bound
  for (GemmMethod method : methods) {
    if (searches) method.details.in_place = InPlace::kAlways;  // until a copy proves quicker
    if (least_seconds(method, problem, hardware.rates) >= hope * best) continue;
    const double seconds = rate(method);
    if (seconds != kRefused) rated.push_back({method, seconds});
    best = std::min(best, seconds);
  }
  std::ranges::stable_sort(rated, {}, &RatedMethod::seconds);
  if (searches) search_details(problem, hardware, rate, rated);
  return rated;
}

// Where 2D copies are slow, chunks that keep their rows whole may end sooner.
std::optional<Hardware> with_whole_rows_if_quicker(const GemmProblem& problem, Hardware hardware) {
  if (!hardware.rates.has_slow_rectangles() || hardware.rates.row_by_row) return {};
  const auto least = [&] {
    const std::vector<RatedMethod> rated =
        compare(methods_for(problem, hardware),
                as_agreed(problem, has_open_details(problem, hardware)), hardware);
    return rated.empty() ? kRefused : rated.front().seconds;
  };
  const double sliced = least();
  hardware.rates.row_by_row = true;
  return least() < sliced ? std::optional(hardware) : std::nullopt;
}

Plan plan_quickest(const GemmProblem& problem, const Hardware& hardware,
                   std::vector<RatedMethod>* compared) {
  if (const std::optional<Hardware> whole = with_whole_rows_if_quicker(problem, hardware)) {
    return plan_quickest(problem, *whole, compared);
  }
  const std::vector<GemmMethod> methods = methods_for(problem, hardware);
  std::vector<RatedMethod> rated;
  if (const bool searches = has_open_details(problem, hardware); searches || methods.size() > 1) {
    rated = compare(methods, as_agreed(problem, searches), hardware);
  }
  Plan plan = plan_by(rated.empty() ? methods.front() : rated.front().method, problem, hardware);
  if (compared != nullptr) *compared = std::move(rated);
  return plan;
}

}  // namespace

Plan plan_gemm(const GemmProblem& problem, const Hardware& hardware,
               std::vector<RatedMethod>* compared) {
  require_sense(problem);
  if (hardware.nodes.several()) require_across_nodes(problem);
  if (!hardware.peer_access) require_through_host(problem);
  const std::optional<Hardware> narrower = hardware_for_operands(problem, hardware);
  return plan_quickest(problem, narrower ? *narrower : hardware, compared);
}

Plan plan_lone_gemm(int32_t m, int32_t n, int32_t k, const std::vector<GemmKernel>& kernels,
                    int units) {
  return plan_by(
      {FERRY_MULTIPLIER_FERRY, FERRY_MOVER_ENGINE},
      read_shape({.operation = FERRY_AG_GEMM, .m = m, .n = n, .k = k}, 1),
      {make_rates(1, kHostLinkBytesPerSecond, 0, kernels, units), false, kernels, units});
}

int64_t gemm_workspace(const GemmProblem& problem) {
  require_summable(problem);
  return problem.op().planner.workspace(problem);
}

}  // namespace ferry
