// Plans that call the vendor's GEMM. planner_test.cpp has the random ones.
#include <gtest/gtest.h>

#include "runtime/plan/check/checker.hpp"
#include "tests/runtime/plan/plans.hpp"

namespace ferry {
namespace {

constexpr Tuning kVendor{.gemm = FERRY_MULTIPLIER_VENDOR};

// The first row and the number of rows of each call.
using Calls = std::vector<std::pair<int64_t, int64_t>>;

Calls calls_of(const RankPlan& part) {
  Calls calls;
  for (const StreamStep& step : part.stream) {
    const auto* call = kernel_of<VendorCall>(step);
    if (call != nullptr) calls.emplace_back(call->c.rect.row, call->c.rect.rows);
  }
  return calls;
}

TEST(VendorPlan, ASmallMTakesOneCall) {
  for (const ferry_gemm_operation operation : {FERRY_AG_GEMM, FERRY_AG_GEMM_K, FERRY_GEMM_RS}) {
    const Plan plan =
        plan_gemm(even_problem(8, 64, 28672, 8192, kVendor, operation), hopper_like());
    for (const RankPlan& part : plan.ranks) EXPECT_EQ(calls_of(part), (Calls{{0, 64}}));
  }
}

TEST(VendorPlan, LittleFollowsTheLastByteOfALinkBoundCall) {
  const Calls calls =
      calls_of(plan_gemm(even_problem(8, 8192, 28672, 8192, kVendor), hopper_like()).ranks[0]);
  EXPECT_EQ(calls.back(), std::pair(int64_t{8192 - 256}, int64_t{256}));
  EXPECT_LE(calls.size(), 8U);
}

TEST(VendorPlan, OwnRowsComeFirstInAGatherAndLastInAScatter) {
  const std::pair<int64_t, int64_t> own{4096, 4096};
  Hardware fast_link = hopper_like();
  fast_link.rates.link_bytes_per_second = 400e9;
  const Plan gather = plan_gemm(even_problem(2, 8192, 28672, 8192, kVendor), fast_link);
  EXPECT_EQ(calls_of(gather.ranks[1]), (Calls{own, {0, 4096}}));
  EXPECT_FALSE(gather.ranks[1].staged);
  const Plan scatter =
      plan_gemm(even_problem(2, 8192, 8192, 28672, kVendor, FERRY_GEMM_RS), fast_link);
  EXPECT_EQ(calls_of(scatter.ranks[1]), (Calls{{0, 4096}, own}));
}

// Each computes all of C, and a library's bits depend on the shape of its call.
TEST(VendorPlan, RanksThatGatherColumnsMakeTheSameCalls) {
  const Plan plan =
      plan_gemm(even_problem(3, 8192, 4096, 8191, kVendor, FERRY_AG_GEMM_K), hopper_like());
  EXPECT_GT(calls_of(plan.ranks[0]).size(), 1U);
  for (const RankPlan& part : plan.ranks) EXPECT_EQ(calls_of(part), calls_of(plan.ranks[0]));
}

TEST(VendorPlan, AutoTakesItForRowsOfBThatAreNotAligned) {
  const auto gemm_for = [](int n, int k, ferry_layout layout, bool competes,
                           const Tuning& tuning = {}) {
    GemmProblem problem = even_problem(2, 4096, n, k, tuning);
    problem.b_layout = layout;
    Hardware hardware = hopper_like();
    hardware.gemms.vendor_competes = competes;
    return plan_gemm(problem, hardware).gemm;
  };
  EXPECT_EQ(gemm_for(4096, 4100, FERRY_LAYOUT_NK, true), FERRY_MULTIPLIER_VENDOR);
  EXPECT_EQ(gemm_for(4104, 4096, FERRY_LAYOUT_KN, true), FERRY_MULTIPLIER_VENDOR);
  EXPECT_EQ(gemm_for(4104, 4096, FERRY_LAYOUT_NK, true), FERRY_MULTIPLIER_FERRY);
  EXPECT_EQ(gemm_for(4096, 4100, FERRY_LAYOUT_KN, true), FERRY_MULTIPLIER_FERRY);
  EXPECT_EQ(gemm_for(4096, 4100, FERRY_LAYOUT_NK, false), FERRY_MULTIPLIER_FERRY);
  EXPECT_EQ(gemm_for(4096, 4100, FERRY_LAYOUT_NK, true, {.group_m = 2}), FERRY_MULTIPLIER_FERRY);
  // The second rank has one column, which a binding may report in either layout.
  EXPECT_EQ(gemm_for(3, 4096, FERRY_LAYOUT_KN, true), gemm_for(3, 4096, FERRY_LAYOUT_NK, true));
}

TEST(VendorPlan, TheCheckerRejectsACallThatIsEarlyMissingOrRepeated) {
  Tuning tuning = kVendor;
  tuning.chunk_bytes = int64_t{128} * 256 * kElementBytes;
  for (const ferry_gemm_operation operation : kGemmOperations) {
    SCOPED_TRACE(name_of(operation));
    const GemmProblem problem = even_problem(3, 2304, 256, 256, tuning, operation);
    const Plan whole = plan_gemm(problem, hopper_like());
    ASSERT_EQ(find_flaw(whole), std::nullopt);
    int swapped = 0;
    for (int step = 0; step < std::ssize(whole.ranks[0].stream); ++step) {
      if (kernel_of<VendorCall>(whole.ranks[0].stream[step]) == nullptr) continue;
      const auto flaw_after = [&](auto change) {
        Plan plan = whole;
        std::vector<StreamStep>& stream = plan.ranks[0].stream;
        change(stream, stream.begin() + step);
        return find_flaw(plan).value_or("none");
      };
      const std::pair<std::string, const char*> flaws[] = {
          {flaw_after([](auto& stream, auto call) { stream.erase(call); }), "never written"},
          {flaw_after([](auto& stream, auto call) { stream.insert(call, StreamStep(*call)); }),
           "written twice"},
          {flaw_after([](auto&, auto call) { --kernel_of<VendorCall>(*call)->a.rect.columns; }),
           "whole rows"},
          {flaw_after([](auto&, auto call) { --kernel_of<VendorCall>(*call)->c.rect.columns; }),
           "never written"}};
      for (const auto& [flaw, text] : flaws) EXPECT_NE(flaw.find(text), std::string::npos) << flaw;
      // With the wait before it, or the sending after it.
      const int way = problem.moves_a() ? -1 : 1;
      const StreamStep& other = whole.ranks[0].stream[step + way];
      if (way < 0 ? !std::holds_alternative<AwaitStep>(other)
                  : !std::holds_alternative<StartStep>(other)) {
        continue;
      }
      ++swapped;
      const std::string flaw = flaw_after([&](auto&, auto call) { std::swap(*call, call[way]); });
      EXPECT_NE(flaw.find("before they arrive"), std::string::npos) << flaw;
    }
    EXPECT_GT(swapped, 1);
  }
}

}  // namespace
}  // namespace ferry
