// The plans of the all-reduce and the GEMM-AR with a norm.
#include <gtest/gtest.h>

#include <random>

#include "runtime/plan/check/checker.hpp"
#include "runtime/plan/operations/collective.hpp"
#include "tests/runtime/plan/plans.hpp"

namespace ferry {
namespace {

constexpr ferry_norm kAnyNorm{};

CollectiveProblem normed_all_reduce(int ranks, int64_t rows, int64_t columns,
                                    const Tuning& tuning = {}) {
  CollectiveProblem problem = read_collective({.operation = FERRY_ALL_REDUCE,
                                               .count = rows * columns,
                                               .row_length = columns,
                                               .norm = &kAnyNorm},
                                              ranks);
  problem.tuning = tuning;
  return problem;
}

Hardware gpus_with_links(int queues = 7) { return {.rates = {queues, 50e9, 4e-6}, .units = 132}; }

std::vector<Sum*> norms_in(RankPlan& part) {
  std::vector<Sum*> norms;
  for (StreamStep& step : part.stream) {
    if (auto* sum = kernel_of<Sum>(step); sum != nullptr && sum->norm) norms.push_back(sum);
  }
  return norms;
}

int64_t rows_normalised(RankPlan& part) {
  int64_t rows = 0;
  for (const Sum* sum : norms_in(part)) rows += sum->to.rect.rows;
  return rows;
}

TEST(NormPlanner, RandomAllReducesHaveNoFlaw) {
  for (uint64_t seed = 0; seed < 600 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
    const auto ranks = static_cast<int>(1 + below(below(100) == 0 ? kMaxRanks : 9));
    const int64_t rows = 1 + below(int64_t{2} << below(14));
    CollectiveProblem problem = normed_all_reduce(ranks, rows, 1 + below(int64_t{2} << below(13)));
    if (below(2) == 0) problem.normed = FERRY_E4M3FN;
    problem.on_cpu = below(3) == 0;
    problem.workspace_bytes = collective_workspace(problem);
    Tuning& tuning = problem.tuning;
    tuning.form = static_cast<ferry_form>(below(5));
    if (tuning.form == FERRY_FORM_ONE_STAGE)
      tuning.direction = static_cast<ferry_direction>(below(3));
    if (tuning.form != FERRY_FORM_ENGINE)
      tuning.mover_units = static_cast<int>(below(2) * below(64));
    Hardware hardware = gpus_with_links(static_cast<int>(1 + below(greater(ranks - 1, 1))));
    if (below(4) == 0) {
      hardware.peer_access = false;
      hardware.rates.queues = 1;
    }
    const Plan plan = plan_collective(problem, hardware);
    EXPECT_EQ(find_flaw(plan), std::nullopt);
    EXPECT_LE(plan.workspace_bytes(), problem.workspace_bytes);
  }
}

TEST(NormPlanner, RandomGemmsHaveNoFlaw) {
  for (uint64_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const auto below = [&](int64_t limit) { return static_cast<int>(random() % limit); };
    const std::vector<Tuning> ways = ways_of(FERRY_GEMM_AR);
    Tuning tuning = ways[below(std::ssize(ways))];
    const bool by_engines = tuning.mover == FERRY_MOVER_ENGINE;
    if (by_engines && below(3) == 0) tuning.gemm = FERRY_MULTIPLIER_VENDOR;
    const int ranks = 1 + below(8), m = 1 + below(8 << below(12)), n = 1 + below(64 << below(9));
    GemmProblem problem =
        even_problem(ranks, m, n, 1 + below(64 << below(11)), tuning, FERRY_GEMM_AR);
    problem.normed = below(2) == 0 ? FERRY_E5M2 : FERRY_BF16;
    Hardware hardware = hopper(1 + below(greater(ranks - 1, 1)));
    hardware.rates.link_bytes_per_second = below(2) == 0 ? 25e9 : 350e9;
    if (by_engines && below(4) == 0) {
      hardware.peer_access = false;
      hardware.rates.queues = 1;
    }
    const Plan plan = plan_gemm(problem, hardware);
    EXPECT_EQ(find_flaw(plan), std::nullopt);
    EXPECT_LE(plan.workspace_bytes(), gemm_workspace(problem));
  }
}

TEST(NormPlanner, DecodingIsPolledByAsManyWorkgroupsAsWithoutANorm) {
  const Plan plan = plan_collective(normed_all_reduce(8, 2, 7168), gpus_with_links());
  const Plan plain = plan_collective(
      read_collective({.operation = FERRY_ALL_REDUCE, .count = int64_t{2} * 7168}, 8),
      gpus_with_links());
  EXPECT_TRUE(plan.slices.value_or(Slices{}).polled);
  EXPECT_EQ(plan.mover_units, plain.mover_units);
}

TEST(NormPlanner, InPrefillEachRankNormalisesItsOwnRows) {
  Plan reduce = plan_collective(normed_all_reduce(8, 16384, 7168), gpus_with_links());
  EXPECT_EQ(reduce.form, FERRY_FORM_ENGINE);
  GemmProblem problem = even_problem(8, 16384, 7168, 65536, {}, FERRY_GEMM_AR);
  problem.normed = FERRY_E4M3FN;
  Plan gemm = plan_gemm(problem, hopper(7));
  EXPECT_EQ(gemm.mover, FERRY_MOVER_ENGINE);
  for (Plan* plan : {&reduce, &gemm}) {
    for (RankPlan& part : plan->ranks) EXPECT_EQ(rows_normalised(part), 16384 / 8);
  }
}

TEST(NormPlanner, TheCheckerRejectsBrokenNorms) {
  const auto expect_flaw = [](const Tuning& tuning, const char* flaw, const auto& change) {
    CollectiveProblem problem = normed_all_reduce(3, 6, 2048, tuning);
    problem.normed = FERRY_E4M3FN;
    Plan plan = plan_collective(problem, gpus_with_links(2));
    EXPECT_EQ(find_flaw(plan), std::nullopt);
    change(plan, *norms_in(plan.ranks[1]).front());
    EXPECT_NE(find_flaw(plan).value_or("").find(flaw), std::string::npos)
        << find_flaw(plan).value_or("none");
  };
  const Tuning engines{.form = FERRY_FORM_ENGINE};
  expect_flaw(engines, "whole, dense rows", [](Plan&, Sum& sum) { --sum.to.rect.columns; });
  expect_flaw(engines, "never written", [](Plan&, Sum& sum) { --sum.to.rect.rows; });
  expect_flaw(engines, "lacks a term", [](Plan&, Sum& sum) { sum.terms.pop_back(); });
  expect_flaw(engines, "its scales", [](Plan&, Sum& sum) { sum.norm.scales = {}; });
  expect_flaw(engines, "its residual", [](Plan&, Sum& sum) { sum.norm.residual = sum.to.place; });
  expect_flaw({.form = FERRY_FORM_WRITE}, "cut a row", [](Plan& plan, Sum&) {
    plan.slices = plan.slices.value_or(Slices{});
    plan.slices->bytes += 256;
  });
  expect_flaw({.direction = FERRY_DIRECTION_PUSH, .form = FERRY_FORM_ONE_STAGE},
              "do not divide its rows", [](Plan& plan, Sum&) { ++plan.mover_units; });
}

}  // namespace
}  // namespace ferry
