#include "runtime/tuning/chooser.hpp"

#include <gtest/gtest.h>

#include "base/error.hpp"
#include "runtime/plan/check/checker.hpp"
#include "tests/runtime/plan/plans.hpp"

namespace ferry {
namespace {

Setup four_gpus() { return {"sm_90", 4, Peers::kSeparate}; }

TableEntry entry(int32_t m, const Tuning& tuning, ferry_gemm_operation operation = FERRY_AG_GEMM) {
  return {{four_gpus(), operation, FERRY_BF16, FERRY_LAYOUT_NK, 2048, 1024, m}, tuning};
}

GemmProblem problem(int m, const Tuning& tuning = {},
                    ferry_gemm_operation operation = FERRY_AG_GEMM) {
  return even_problem(4, m, 2048, 1024, tuning, operation);
}

class Choosing : public testing::Test {
 protected:
  // Returns the plan's group_m, by which the tests tell entries apart.
  int choose(GemmProblem call, int64_t workspace = 0, ferry_dtype dtype = FERRY_BF16) {
    call.a_dtype = call.c_dtype = dtype;
    plan_ = Chooser(four_gpus(), "t.json", table_)
                .plan(
                    call, workspace, [&](const GemmProblem&) { return hardware_; }, choice_);
    EXPECT_EQ(find_flaw(plan_), std::nullopt);
    return schedule_of(plan_.ranks[call.rank]).group_m;
  }

  void expect(ferry_origin origin, const std::string& words) const {
    EXPECT_EQ(choice_.origin, origin) << choice_.reason;
    EXPECT_NE(choice_.reason.find(words), std::string::npos) << choice_.reason;
  }

  std::vector<TableEntry> table_{entry(1024, {.group_m = 3}), entry(4096, {.group_m = 5})};
  Hardware hardware_ = hardware_with({{128, 256, 1, 6e12, 128}, {64, 128, 1, 4e12, 128}});
  Plan plan_;
  Choice choice_;
};

TEST_F(Choosing, TakesTheExactEntryThenTheNearestThenTheModel) {
  EXPECT_EQ(choose(problem(4096)), 5);
  expect(FERRY_ORIGIN_EXACT, "the exact entry of 't.json' (m=4096, n=2048, k=1024): group_m 5");
  for (const auto& [m, group] : {std::pair{512, 3}, {2048, 3}, {2049, 5}, {8192, 5}}) {
    EXPECT_EQ(choose(problem(m)), group) << m;
    expect(FERRY_ORIGIN_NEAREST, "nearest");
  }
  for (const int m : {0, 511, 8193}) {
    choose(problem(m));
    expect(FERRY_ORIGIN_MODEL, "no entry near this shape");
    EXPECT_FALSE(choice_.fell_back);
  }
}

TEST_F(Choosing, TakesNoEntryOf16BitsForFp8) {
  const GemmProblem call = in_fp8(problem(4096), 1);
  const Plan plan = Chooser(four_gpus(), "t.json", table_)
                        .plan(
                            call, 0, [&](const GemmProblem&) { return hardware_; }, choice_);
  EXPECT_NE(schedule_of(plan.ranks.front()).group_m, 5);
  expect(FERRY_ORIGIN_MODEL, "no entry serves FP8");
}

TEST_F(Choosing, MultipliesTheDistancesOfAllDimensionsAndOfAnUnevenSplit) {
  EXPECT_EQ(choose(even_problem(4, 1024, 3072, 1280)), 3);
  choose(even_problem(4, 1280, 3072, 1280));
  EXPECT_EQ(choice_.origin, FERRY_ORIGIN_MODEL);
  GemmProblem uneven = problem(1024);
  uneven.m.counts = {300, 212, 256, 256};
  choose(uneven);
  EXPECT_EQ(choice_.origin, FERRY_ORIGIN_NEAREST);
  uneven.m.counts = {0, 0, 1024, 0};
  choose(uneven);
  EXPECT_EQ(choice_.origin, FERRY_ORIGIN_MODEL);
}

TEST_F(Choosing, TakesNoEntryWhereARanksLayoutCouldBeEither) {
  GemmProblem call = problem(1024);
  call.n.counts = {683, 682, 682, 1};
  choose(call);
  expect(FERRY_ORIGIN_MODEL, "at most one row or column");
}

TEST_F(Choosing, NeedsTheRestOfTheKeyToBeEqual) {
  for (void (*change)(TableKey&) : std::initializer_list<void (*)(TableKey&)>{
           [](TableKey& key) { key.setup.architecture = "sm_80"; },
           [](TableKey& key) { key.setup.ranks = 8; },
           [](TableKey& key) { key.setup.peers = Peers::kPassive; },
           [](TableKey& key) { key.operation = FERRY_GEMM_AG; },
           [](TableKey& key) { key.dtype = FERRY_F16; },
           [](TableKey& key) { key.b_layout = FERRY_LAYOUT_KN; }}) {
    table_ = {entry(1024, {.group_m = 3})};
    change(table_[0].key);
    EXPECT_NE(choose(problem(1024)), 3);
    expect(FERRY_ORIGIN_MODEL, "has no entry");
  }
}

TEST_F(Choosing, GivesWayToTheCallerButNotToPhases) {
  EXPECT_NE(choose(problem(1024, {.k_slices = 2})), 3);
  expect(FERRY_ORIGIN_CALLER, "caller");
  EXPECT_EQ(choose(problem(1024, {.phases = FERRY_PHASES_SERIAL})), 3);
  EXPECT_EQ(choice_.tuning.phases, FERRY_PHASES_SERIAL);
  EXPECT_THROW(choose(problem(1024, {.tile_m = 7, .tile_n = 7})), Error);
}

TEST_F(Choosing, FallsBackFromWhatTheCallCannotUseAndSaysSo) {
  hardware_.gemms.no_vendor = "there is no library";
  for (const auto& [tuning, cause] : std::vector<std::pair<Tuning, std::string>>{
           {{.tile_m = 96, .tile_n = 96}, "there is no kernel with a 96x96 tile"},
           {{.gemm = FERRY_MULTIPLIER_VENDOR}, "there is no library"},
           {{.queues = 2}, "queues is 2, but the world has 1"},
           {{.route = FERRY_ROUTE_RING, .mover = FERRY_MOVER_LOAD},
            "route ring with mover load"}}) {
    table_ = {entry(1024, tuning)};
    choose(problem(1024));
    expect(FERRY_ORIGIN_MODEL, cause);
    EXPECT_TRUE(choice_.fell_back);
    EXPECT_EQ(choice_.tuning, Tuning{});
    table_.push_back(entry(2000, {.group_m = 7}));
    EXPECT_EQ(choose(problem(1024)), 7);
    expect(FERRY_ORIGIN_NEAREST, cause);
  }
}

TEST_F(Choosing, NeedsNoMoreWorkspaceThanTheWorldHas) {
  table_ = {entry(1024, {.form = FERRY_FORM_ONE_STAGE}, FERRY_GEMM_AR)};
  const GemmProblem call = problem(1024, {}, FERRY_GEMM_AR);
  choose(call, gemm_workspace(call));
  expect(FERRY_ORIGIN_MODEL, "needs a workspace of 16777216 bytes");
  choose(call, 16777216);
  EXPECT_EQ(plan_.form, FERRY_FORM_ONE_STAGE);
}

TEST_F(Choosing, DoesNotMakeRanksHoldAInOnePlace) {
  GemmProblem call = problem(1024);
  call.in_heap = true;
  for (const ferry_mover mover : {FERRY_MOVER_ENGINE, FERRY_MOVER_CU, FERRY_MOVER_LOAD}) {
    table_ = {entry(1024, {.direction = FERRY_DIRECTION_PULL, .mover = mover})};
    choose(call);
    EXPECT_EQ(plan_.mover, mover);
    EXPECT_FALSE(plan_.lends_buffers());
  }
}

TEST_F(Choosing, SpreadsThePeersOverTheQueuesOfAnEntry) {
  hardware_.most_queues = 3;
  for (const ferry_gemm_operation operation : kGemmOperations) {
    for (const int queues : {1, 2, 3}) {
      table_ = {entry(1024, {.queues = queues}, operation)};
      choose(problem(1024, {}, operation));
      EXPECT_EQ(std::ranges::max(plan_.ranks[0].queues, {}, &QueuePlan::number).number, queues - 1);
      EXPECT_EQ(Chooser(four_gpus(), "t.json", table_).most_queues(), queues);
    }
  }
}

TEST_F(Choosing, DigestsTheChoicesOfItsOwnSetupAlone) {
  const uint64_t digest = Chooser(four_gpus(), "t.json", table_).digest();
  table_[0].measured = {"a GPU", 2, 1};
  table_.push_back(entry(8, {}));
  table_.back().key.setup.ranks = 2;
  EXPECT_EQ(Chooser(four_gpus(), "other.json", table_).digest(), digest);
  table_[1].tuning.k_slices = 2;
  EXPECT_NE(Chooser(four_gpus(), "t.json", table_).digest(), digest);
}

}  // namespace
}  // namespace ferry
