#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "engines/error.hpp"
#include "runtime/plan/checker.hpp"
#include "tests/runtime/plan/plans.hpp"

namespace ferry {
namespace {

std::vector<Tile> tiles_of(const Schedule& schedule) {
  std::vector<Tile> tiles;
  TileOrder order(schedule);
  for (Tile tile{}; order.find(static_cast<int32_t>(tiles.size()), tile);) tiles.push_back(tile);
  return tiles;
}

std::vector<Rect> writes_to(const Plan& plan, int rank) {
  std::vector<Rect> writes(plan.ranks[rank].schedule.chunk_count);
  for (const RankPlan& part : plan.ranks) {
    for (const std::vector<Step>& queue : part.queues) {
      for (const Step& step : queue) {
        const auto* copy = std::get_if<CopyStep>(&step);
        if (copy != nullptr && copy->to.rank == rank) writes.at(copy->chunk) = copy->rect;
      }
    }
  }
  return writes;
}

// Tiles lie on a grid of columns, so they partition C if each column's tiles stack without gaps.
void expect_tiles_partition_c(const Schedule& schedule) {
  std::vector<Tile> tiles = tiles_of(schedule);
  ASSERT_EQ(std::ssize(tiles), tile_count(schedule));
  std::ranges::sort(tiles, {}, [](const Tile& tile) { return std::pair(tile.column, tile.row); });
  int32_t row = 0, column = 0;
  for (const Tile& tile : tiles) {
    ASSERT_EQ(std::pair(tile.column, tile.row), std::pair(column, row));
    ASSERT_EQ(tile.columns, std::min(schedule.tile_n, schedule.n - column));
    ASSERT_TRUE(tile.rows > 0 && tile.rows <= schedule.tile_m);
    const bool inside = row >= schedule.input_begin && row + tile.rows <= schedule.input_end;
    const bool outside = row >= schedule.input_end || row + tile.rows <= schedule.input_begin;
    ASSERT_TRUE(tile.from_input ? inside : outside);
    row += tile.rows;
    if (row == schedule.m) row = 0, column += tile.columns;
  }
  EXPECT_EQ(row, 0);
  EXPECT_EQ(column, schedule.m > 0 ? schedule.n : 0);
}

// Walks one worker's tiles with the kernels' own waiter. Its trace tells which chunks it awaited.
void expect_waits_cover_reads(const Plan& plan, int rank) {
  static TraceLog log;
  Control control{};
  std::ranges::fill(control.signals, kRaised);
  const GemmArgs args{.watch = {&control}, .log = &log, .schedule = plan.ranks[rank].schedule};
  const std::vector<Rect> writes = writes_to(plan, rank);
  const std::vector<Tile> tiles = tiles_of(args.schedule);
  ChunkWaiter waiter(args, 0);
  std::set<int> awaited;
  for (size_t index = 0; index < tiles.size(); index += plan.workers) {
    const Tile& tile = tiles[index];
    for (int32_t k = 0; k < args.schedule.k;) {
      const int32_t end = waiter.await_column(tile, k).k_end;
      ASSERT_GT(end, k);
      for (size_t i = awaited.size(); i < control.traced; ++i) {
        ASSERT_TRUE(awaited.insert(log.events[i].row).second) << "a chunk was awaited twice";
      }
      for (int c = 0; c < std::ssize(writes); ++c) {
        const bool read = writes[c].overlap({tile.row, tile.rows, k, end - k}) > 0;
        ASSERT_TRUE(!read || awaited.contains(c)) << "chunk " << c;
      }
      k = end;
    }
  }
}

void expect_valid(const AgGemmProblem& problem, const Hardware& hardware) {
  const Plan plan = plan_ag_gemm(problem, hardware);
  ASSERT_EQ(find_flaw(plan).value_or("none"), "none");
  expect_tiles_partition_c(plan.ranks[problem.rank].schedule);
  expect_waits_cover_reads(plan, problem.rank);
}

class Draw {
 public:
  explicit Draw(unsigned seed) : random_(seed) {}

  int between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }
  int one_of(std::initializer_list<int> values) {
    return values.begin()[between(0, static_cast<int>(values.size()) - 1)];
  }
  // Small values are as likely as large ones.
  int size(int bits) { return between(0, 1 << between(0, bits)); }

  std::vector<int32_t> counts(int ranks, int bits) {
    if (between(0, 2) > 0) return split_counts(size(bits), ranks, nullptr, "d");
    std::vector<int32_t> counts(ranks);
    for (int32_t& count : counts) count = size(bits - 3);
    return counts;
  }

  AgGemmProblem problem() {
    const int ranks = one_of({1, 2, 3, 4, 5, 8, 8, between(1, 16), between(1, 12) > 1 ? 7 : 64});
    AgGemmProblem problem{counts(ranks, 14), counts(ranks, 13), 1 + size(15)};
    problem.rank = between(0, ranks - 1);
    problem.passive_peers = between(0, 7) == 0;
    problem.input_in_heap = problem.passive_peers || between(0, 1) == 0;
    problem.in_place = static_cast<InPlace>(between(0, 2));
    Tuning& tuning = problem.tuning;
    const int way = problem.passive_peers ? 0 : between(0, 2);
    tuning.direction = way == 1 ? FERRY_DIRECTION_PULL : FERRY_DIRECTION_AUTO;
    tuning.route = way == 2 ? FERRY_ROUTE_RING : FERRY_ROUTE_AUTO;
    tuning.chunk_bytes = one_of({0, 0, 1, size(26)});
    tuning.k_slices = one_of({0, 0, 1, between(2, 9), 1000});
    tuning.group_m = one_of({0, 1, 3, 8, 24, INT32_MAX});
    return problem;
  }

  Hardware hardware(int ranks) {
    Hardware hardware =
        hardware_with({{one_of({64, 128, 256}), one_of({128, 208, 512}), between(1, 2),
                        1e9 * between(1, 9000), one_of({0, 128, 512})},
                       {64, 64, 1, 1e9 * between(1, 3000)}},
                      between(1, std::max(ranks - 1, 1)), one_of({1, 2, 16, 132, 304}));
    hardware.rates.link_bytes_per_second = 1e9 * one_of({1, 50, 400});
    hardware.prefer_ring = between(0, 5) == 0;
    return hardware;
  }

 private:
  std::mt19937 random_;
};

TEST(Planner, EveryRandomPlanIsValid) {
  for (unsigned seed = 0; seed < 4000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    const AgGemmProblem problem = draw.problem();
    expect_valid(problem, draw.hardware(problem.ranks()));
  }
}

// Ranks plan alone, each with its own kernels and its own kind of input.
TEST(Planner, RanksAgreeOnChunksWhateverIsLocal) {
  for (unsigned seed = 0; seed < 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    AgGemmProblem problem = draw.problem();
    if (problem.ranks() > 16) continue;
    problem.passive_peers = false;
    const Hardware agreed = draw.hardware(problem.ranks());
    Plan joined = plan_ag_gemm(problem, agreed);
    for (problem.rank = 0; problem.rank < problem.ranks(); ++problem.rank) {
      Hardware own = draw.hardware(problem.ranks());
      own.rates = agreed.rates;
      own.prefer_ring = agreed.prefer_ring;
      problem.in_place = static_cast<InPlace>(draw.between(0, 2));
      if (joined.direction == FERRY_DIRECTION_PUSH) problem.input_in_heap = draw.between(0, 1) == 0;
      joined.ranks[problem.rank] = plan_ag_gemm(problem, own).ranks[problem.rank];
    }
    EXPECT_EQ(find_flaw(joined).value_or("none"), "none");
  }
}

TEST(Planner, EightTileRowsInGroupsOf24WithFewKBlocks) {
  for (const int ranks : {1, 2, 8}) {
    for (const int k : {1, 63, 64, 65, 3 * 64, 7 * 64}) {
      expect_valid(even_problem(ranks, 8 * 128, 4096, k, {.k_slices = 8, .group_m = 24}),
                   hopper_like());
      expect_valid(even_problem(ranks, ranks * 8 * 128, 4096, k, {.k_slices = 8, .group_m = 24}),
                   hopper_like());
    }
  }
}

TEST(Planner, RowsStayWholeWhereEachRowCostsACopy) {
  const auto has_slices = [](bool row_by_row, const Tuning& tuning) {
    Hardware hardware = hopper_like();
    hardware.rates.row_by_row = row_by_row;
    const Plan plan = plan_ag_gemm(even_problem(4, 4096, 1024, 8192, tuning), hardware);
    return std::ranges::any_of(writes_to(plan, 0), [](const Rect& r) { return r.columns < 8192; });
  };
  EXPECT_TRUE(has_slices(false, {}));
  EXPECT_FALSE(has_slices(true, {}));
  EXPECT_TRUE(has_slices(true, {.k_slices = 2}));
}

TEST(Planner, GroupsWalkDownBeforeAcross) {
  const Plan plan = plan_ag_gemm(even_problem(1, 3 * 128, 512, 64, {.group_m = 2}), hopper_like());
  std::vector<std::pair<int, int>> order;
  for (const Tile& tile : tiles_of(plan.ranks[0].schedule))
    order.emplace_back(tile.row, tile.column);
  EXPECT_EQ(order, (decltype(order){{0, 0}, {128, 0}, {0, 256}, {128, 256}, {256, 0}, {256, 256}}));
}

TEST(Planner, LocalRowsComeFirstThenShardsAsTheyArrive) {
  const Plan plan = plan_ag_gemm(even_problem(4, 4096, 1024, 8192), hopper_like());
  std::vector<int> owners;
  for (const Tile& tile : tiles_of(plan.ranks[2].schedule)) {
    if (owners.empty() || owners.back() != tile.row / 1024) owners.push_back(tile.row / 1024);
  }
  EXPECT_EQ(owners, (std::vector{2, 3, 0, 1}));
}

TEST(Planner, TheLastRowsOfALinkBoundCallComeInSlicesOfK) {
  const Plan plan = plan_ag_gemm(even_problem(8, 8192, 57344, 8192), hopper_like());
  const std::vector<Rect> writes = writes_to(plan, 0);
  EXPECT_EQ(writes.front().columns, 8192);
  EXPECT_GT(writes.back().column, 0);
  EXPECT_EQ(writes.back().row_end(), 8192);
}

TEST(Planner, ShardsOfOneTileRowAreJoinedAndStartTogether) {
  const Plan plan =
      plan_ag_gemm(even_problem(8, 1024, 106496, 16384), hardware_with({{128, 208, 1, 6e12, 128}}));
  const Schedule& schedule = plan.ranks[0].schedule;
  ASSERT_GT(schedule.strips[0].end, 128);
  EXPECT_EQ(writes_to(plan, 0).front().row, 128);
  EXPECT_EQ(schedule.chunks[0].row_begin, 0);
  EXPECT_EQ(schedule.chunks[0].row_end, schedule.strips[0].end);
}

TEST(Planner, StagesOnlyWhereNeeded) {
  const auto staging = [](int m, ferry_direction direction, bool in_heap) {
    AgGemmProblem problem = even_problem(4, m, 1024, 512, {.direction = direction});
    problem.input_in_heap = in_heap;
    problem.in_place = in_heap ? InPlace::kAlways : InPlace::kIfNoMoreTiles;
    return plan_ag_gemm(problem, hopper_like()).ranks[1].staging;
  };
  EXPECT_EQ(staging(1024, FERRY_DIRECTION_PUSH, false), Staging::kNone);
  EXPECT_EQ(staging(8, FERRY_DIRECTION_PUSH, false), Staging::kAfterHandshake);
  EXPECT_EQ(staging(1024, FERRY_DIRECTION_PULL, false), Staging::kBeforeHandshake);
  EXPECT_EQ(staging(8, FERRY_DIRECTION_PUSH, true), Staging::kNone);
  EXPECT_EQ(staging(8, FERRY_DIRECTION_PULL, true), Staging::kNone);
}

TEST(Planner, TheLargestDimensionsPlanOrAreRefused) {
  constexpr int kMost = FERRY_MAX_DIMENSION;
  EXPECT_EQ(find_flaw(plan_ag_gemm(even_problem(8, kMost, 8, kMost), hopper_like())), std::nullopt);
  EXPECT_EQ(find_flaw(plan_ag_gemm(even_problem(8, 8, kMost, kMost), hopper_like())), std::nullopt);
  EXPECT_THROW(plan_ag_gemm(even_problem(8, kMost, kMost, 1), hopper_like()), Error);
}

TEST(Planner, TheWorkspaceIsAtMostTwoGatheredCopies) {
  for (int64_t k = 1; k < 300; ++k) {
    EXPECT_GE(gathered_pitch(k), k);
    EXPECT_LE(gathered_pitch(k), 2 * k);
  }
  EXPECT_EQ(gathered_pitch(8192), 8192);
  EXPECT_EQ(gathered_pitch(77), 128);
}

}  // namespace
}  // namespace ferry
