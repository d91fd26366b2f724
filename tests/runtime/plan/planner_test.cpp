#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>
#include <span>

#include "base/error.hpp"
#include "runtime/plan/check/checker.hpp"
#include "runtime/plan/compute.hpp"
#include "tests/runtime/plan/plans.hpp"

namespace ferry {
namespace {

std::vector<Tile> tiles_of(const Schedule& schedule) {
  std::vector<Tile> tiles;
  TileOrder order(schedule);
  for (Tile tile{}; order.find(static_cast<int32_t>(tiles.size()), tile);) tiles.push_back(tile);
  return tiles;
}

// Each copy of a chunk to the rank, with the number of that chunk's signal.
std::vector<std::pair<int, Rect>> chunks_of(const Plan& plan, int rank) {
  std::vector<std::pair<int, Rect>> chunks;
  for (const RankPlan& part : plan.ranks) {
    for (const QueuePlan& queue : part.queues) {
      for (const Step& step : queue.steps) {
        const auto* copy = std::get_if<CopyStep>(&step);
        if (copy != nullptr && copy->to.rank == rank && copy->chunk >= 0)
          chunks.emplace_back(copy->chunk, copy->rect);
      }
    }
  }
  return chunks;
}

// By signal, for plans that have one for each copy.
std::vector<Rect> writes_to(const Plan& plan, int rank) {
  std::vector<Rect> writes(schedule_of(plan.ranks[rank]).chunk_count);
  for (const auto& [chunk, rect] : chunks_of(plan, rank)) writes.at(chunk) = rect;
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
    ASSERT_TRUE(schedule.mixes_rows || (tile.from_input ? inside : outside));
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
  const GemmArgs args{.watch = {&control}, .log = &log, .schedule = schedule_of(plan.ranks[rank])};
  const auto chunks = chunks_of(plan, rank);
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
      for (const auto& [c, rect] : chunks) {
        const bool read = rect.overlap({plan.ranks[rank].tiled_gemm()->row + tile.row, tile.rows, k,
                                        end - k}) > 0;
        ASSERT_TRUE(!read || awaited.contains(c)) << "chunk " << c;
      }
      k = end;
    }
  }
}

// The tiles that count towards an output chunk are exactly those of its rectangle.
void expect_output_chunks_are_rectangles(const RankPlan& part) {
  const std::vector<Tile> tiles = tiles_of(schedule_of(part));
  for (int chunk = 0, index = 0; chunk < schedule_of(part).output_chunk_count; ++chunk) {
    const Rect rect = output_chunk_rect(*part.tiled_gemm(), chunk);
    int64_t area = 0;
    for (; index < schedule_of(part).output_chunk_ends[chunk]; ++index) {
      const Tile& tile = tiles[index];
      const Rect stored = Rect{tile.row, tile.rows, tile.column, tile.columns}.shifted(
          part.tiled_gemm()->row, part.tiled_gemm()->column);
      ASSERT_TRUE(rect.contains(stored));
      area += stored.area();
    }
    ASSERT_EQ(area, rect.area());
  }
}

void expect_valid(const GemmProblem& problem, const Hardware& hardware) {
  const Plan plan = plan_gemm(problem, hardware);
  ASSERT_EQ(find_flaw(plan).value_or("none"), "none");
  EXPECT_LE(plan.workspace_bytes(), gemm_workspace(problem));
  const RankPlan& part = plan.ranks[problem.rank];
  if (schedule_of(part).m == 0 || plan.by_vendor()) return;
  expect_tiles_partition_c(schedule_of(part));
  if (problem.moves_a()) expect_waits_cover_reads(plan, problem.rank);
  expect_output_chunks_are_rectangles(part);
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

  // In place of an even split, sometimes any other.
  void skew(Dimension& dimension, int bits) {
    if (dimension.counts.empty() || between(0, 2) > 0) return;
    for (int32_t& count : dimension.counts) count = size(bits - 3);
    dimension.counts.back() += between(0, 1);
    dimension.size = std::reduce(dimension.counts.begin(), dimension.counts.end());
  }

  GemmProblem problem() {
    const int ranks = one_of({1, 2, 3, 4, 5, 8, 8, between(1, 16), between(1, 12) > 1 ? 7 : 64});
    const ferry_gemm_operation operation =
        kGemmOperations[between(0, kGemmOperations.size()) % kGemmOperations.size()];
    const std::vector<Tuning> ways = ways_of(operation);
    const int chosen = between(0, static_cast<int>(ways.size()));
    const Tuning way = chosen < std::ssize(ways) ? ways[chosen] : Tuning{};
    GemmProblem problem = even_problem(ranks, size(14), size(13), 1 + size(15), way, operation);
    skew(problem.m, 14);
    skew(problem.n, 13);
    skew(problem.k, 15);
    if (problem.k.size == 0) problem.k.size = problem.k.counts.front() = 1;
    problem.rank = between(0, ranks - 1);
    problem.passive_peers = between(0, 7) == 0 && !problem.sums() &&
                            way.route != FERRY_ROUTE_RING && way.direction != FERRY_DIRECTION_PUSH;
    problem.in_heap = problem.passive_peers || between(0, 1) == 0;
    problem.in_place = static_cast<InPlace>(between(0, 2));
    problem.hands_over_a = problem.gathers_a() && between(0, 1) == 0;
    problem.gathered_suits = problem.hands_over_a && problem.k.size % 4 != 0;
    Tuning& tuning = problem.tuning;
    tuning.phases = between(0, 7) == 0 ? FERRY_PHASES_SERIAL : FERRY_PHASES_OVERLAPPED;
    tuning.chunk_bytes = one_of({0, 0, 1, size(26)});
    if (problem.moves_a()) tuning.k_slices = one_of({0, 0, 1, between(2, 9), 1000});
    tuning.group_m = one_of({0, 1, 3, 8, 24, INT32_MAX});
    if (between(0, 3) == 0 && tuning.mover != FERRY_MOVER_LOAD) {
      tuning.gemm = FERRY_MULTIPLIER_VENDOR;
      tuning.k_slices = tuning.group_m = 0;
    }
    return problem;
  }

  Hardware hardware(int ranks) {
    Hardware hardware =
        hardware_with({{one_of({64, 128, 256}), one_of({128, 208, 512}), between(1, 2),
                        1e9 * between(1, 9000), one_of({0, 128, 512})},
                       {64, 64, 1, 1e9 * between(1, 3000)}},
                      between(1, std::max(ranks - 1, 1)), one_of({1, 2, 16, 132, 304}));
    if (between(0, 3) == 0) hardware = hopper(hardware.rates.queues, hardware.units);
    hardware.rates.link_bytes_per_second = 1e9 * one_of({1, 50, 400});
    hardware.rates.on_cpu = between(0, 1) == 0;
    hardware.rates.measured = hardware.gemms.vendor_competes = between(0, 3) == 0;
    hardware.prefer_ring = between(0, 5) == 0;
    return hardware;
  }

 private:
  std::mt19937 random_;
};

TEST(Planner, EveryRandomPlanIsValid) {
  for (unsigned seed = 0; seed < 10000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    const GemmProblem problem = draw.problem();
    expect_valid(problem, draw.hardware(problem.ranks));
  }
}

TEST(Planner, EveryRandomPlanOfFp8IsValid) {
  for (unsigned seed = 0; seed < 3000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    const GemmProblem problem = in_fp8(draw.problem(), seed);
    Hardware hardware = draw.hardware(problem.ranks);
    hardware.rates.row_by_row = seed % 5 == 0;
    expect_valid(problem, hardware);
  }
}

// With fewer rows or columns than ranks, some have nothing to send, to receive or to sum.
TEST(Planner, EveryMethodTakesTheSmallestShapesOnAMeasuredGpu) {
  Hardware hardware = hopper();
  hardware.rates.on_cpu = false;
  hardware.rates.measured = hardware.gemms.vendor_competes = true;
  for (const auto operation : kGemmOperations) {
    std::vector<Tuning> ways = ways_of(operation);
    ways.emplace_back();
    for (const Tuning& way : ways) {
      for (const int ranks : {2, 3, 8}) {
        for (const auto& [m, n, k] :
             {std::array{1, 13, 1}, {1, 4096, 4096}, {2, 1, 64}, {9, 8, 2}}) {
          SCOPED_TRACE(testing::Message()
                       << name_of(operation) << ' ' << m << 'x' << n << 'x' << k);
          expect_valid(even_problem(ranks, m, n, k, way, operation), hardware);
        }
      }
    }
  }
}

// Ranks plan alone, each with its own kernels and its own kind of input.
TEST(Planner, RanksAgreeOnChunksWhateverIsLocal) {
  for (unsigned seed = 0; seed < 1900 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    GemmProblem problem = draw.problem();
    if (problem.ranks > 16) continue;
    problem.passive_peers = false;
    if (seed % 4 == 0) problem = in_fp8(problem, seed / 4);
    const Hardware agreed = draw.hardware(problem.ranks);
    Plan joined = plan_gemm(problem, agreed);
    for (problem.rank = 0; problem.rank < problem.ranks; ++problem.rank) {
      Hardware own = draw.hardware(problem.ranks);
      own.rates = agreed.rates;
      own.gemms = agreed.gemms;
      for (GemmKernel& kernel : own.kernels)
        kernel.yields = agreed.kernels.front().yields;  // as all of a back end do
      own.prefer_ring = agreed.prefer_ring;
      problem.in_place = static_cast<InPlace>(draw.between(0, 2));
      problem.scales_suit = problem.a_scaling != FERRY_SCALING_TENSOR && draw.between(0, 1) == 0;
      if (problem.moves_a() && joined.direction == FERRY_DIRECTION_PUSH)
        problem.in_heap = draw.between(0, 1) == 0;
      joined.ranks[problem.rank] = plan_gemm(problem, own).ranks[problem.rank];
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
    const Plan plan = plan_gemm(even_problem(4, 4096, 1024, 8192, tuning), hardware);
    return std::ranges::any_of(writes_to(plan, 0), [](const Rect& r) { return r.columns < 8192; });
  };
  EXPECT_TRUE(has_slices(false, {}));
  EXPECT_FALSE(has_slices(true, {}));
  EXPECT_TRUE(has_slices(true, {.k_slices = 2}));
}

TEST(Planner, RowsStayWholeWhereRectanglesWereMeasuredSlow) {
  const auto has_slices = [](double excess, double row_seconds) {
    Hardware hardware = hopper_like();
    hardware.rates.rectangle_excess = excess;
    hardware.rates.row_seconds = row_seconds;
    const Plan plan = plan_gemm(even_problem(4, 4096, 1024, 8192), hardware);
    return std::ranges::any_of(writes_to(plan, 0), [](const Rect& r) { return r.columns < 8192; });
  };
  EXPECT_TRUE(has_slices(0.01, 1e-10));
  EXPECT_FALSE(has_slices(3, 0));
  EXPECT_FALSE(has_slices(0, 1e-6));
}

TEST(Planner, GroupsWalkDownBeforeAcross) {
  const Plan plan = plan_gemm(even_problem(1, 3 * 128, 512, 64, {.group_m = 2}), hopper_like());
  std::vector<std::pair<int, int>> order;
  for (const Tile& tile : tiles_of(schedule_of(plan.ranks[0])))
    order.emplace_back(tile.row, tile.column);
  EXPECT_EQ(order, (decltype(order){{0, 0}, {128, 0}, {0, 256}, {128, 256}, {256, 0}, {256, 256}}));
}

TEST(Planner, LocalRowsComeFirstThenShardsAsTheyArrive) {
  const Plan plan = plan_gemm(even_problem(4, 4096, 1024, 8192), hopper_like());
  std::vector<int> owners;
  for (const Tile& tile : tiles_of(schedule_of(plan.ranks[2]))) {
    if (owners.empty() || owners.back() != tile.row / 1024) owners.push_back(tile.row / 1024);
  }
  EXPECT_EQ(owners, (std::vector{2, 3, 0, 1}));
}

TEST(Planner, TheLastRowsOfALinkBoundCallComeInSlicesOfK) {
  const Plan plan = plan_gemm(even_problem(8, 8192, 57344, 8192), hopper_like());
  const std::vector<Rect> writes = writes_to(plan, 0);
  EXPECT_EQ(writes.front().columns, 8192);
  EXPECT_GT(writes.back().column, 0);
  EXPECT_EQ(writes.back().row_end(), 8192);
}

TEST(Planner, ShardsOfOneTileRowAreJoinedAndStartTogether) {
  const Plan plan =
      plan_gemm(even_problem(8, 1024, 106496, 16384), hardware_with({{128, 208, 1, 6e12, 128}}));
  const Schedule& schedule = schedule_of(plan.ranks[0]);
  ASSERT_GT(schedule.strips[0].end, 128);
  EXPECT_EQ(writes_to(plan, 0).front().row, 128);
  EXPECT_EQ(schedule.chunks[0].row_begin, 0);
  EXPECT_EQ(schedule.chunks[0].row_end, schedule.strips[0].end);
}

TEST(Planner, StagesOnlyWhereNeeded) {
  const auto staging = [](int m, ferry_direction direction, bool in_heap) {
    GemmProblem problem = even_problem(4, m, 1024, 512, {.direction = direction});
    problem.in_heap = in_heap;
    problem.in_place = in_heap ? InPlace::kAlways : InPlace::kIfNoMoreTiles;
    const RankPlan part = plan_gemm(problem, hopper_like()).ranks[1];
    if (!part.staged) return "none";
    return index_of<CopyStep>(part) < index_of<MeetStep>(part) ? "before" : "after";
  };
  EXPECT_STREQ(staging(1024, FERRY_DIRECTION_PUSH, false), "none");
  EXPECT_STREQ(staging(8, FERRY_DIRECTION_PUSH, false), "after");
  EXPECT_STREQ(staging(1024, FERRY_DIRECTION_PULL, false), "before");
  EXPECT_STREQ(staging(8, FERRY_DIRECTION_PUSH, true), "none");
  EXPECT_STREQ(staging(8, FERRY_DIRECTION_PULL, true), "none");
}

TEST(Planner, NoCopyOfTheGatheredAFollowsTheGemm) {
  for (const ferry_direction direction : {FERRY_DIRECTION_PUSH, FERRY_DIRECTION_PULL}) {
    GemmProblem problem = even_problem(8, 8192, 57344, 8192, {.direction = direction});
    problem.in_heap = problem.hands_over_a = problem.gathered_suits = true;
    const Plan plan = plan_gemm(problem, hopper());
    ASSERT_EQ(find_flaw(plan), std::nullopt);
    const RankPlan& part = plan.ranks[0];
    EXPECT_EQ(index_of<CopyStep>(part), std::ssize(part.stream));
    EXPECT_EQ(part.tiled_gemm()->gathered == part.tiled_gemm()->handed,
              direction == FERRY_DIRECTION_PULL);
  }
}

TEST(Planner, BlocksAlongKShrinkWhereTheLinkIsTheSlower) {
  GemmProblem problem = even_problem(8, 16384, 3584, 8192, {}, FERRY_AG_GEMM_K);
  problem.passive_peers = problem.in_heap = true;
  const Plan plan = plan_gemm(problem, hopper_like());
  const auto chunks = chunks_of(plan, 0);
  EXPECT_GT(chunks.front().second.rows, 4 * chunks.back().second.rows);
  EXPECT_EQ(chunks.back().second.column_end(), 8192);
  EXPECT_LT(schedule_of(plan.ranks[0]).chunk_count, std::ssize(chunks))
      << "inner blocks share a signal";
}

// Four waves, each about as long as its rows take to arrive.
TEST(Planner, BlocksAlongKAreWholeWaves) {
  GemmProblem problem = even_problem(8, 8192, 16384, 106496, {}, FERRY_A2A_GEMM);
  problem.passive_peers = problem.in_heap = true;
  Hardware hardware = hopper_like();
  hardware.rates.link_bytes_per_second = 44e9;
  const auto chunks = chunks_of(plan_gemm(problem, hardware), 0);
  for (const auto& [signal, rect] : chunks) EXPECT_EQ(rect.rows, 256);
  EXPECT_LT(chunks.back().second.columns, 106496 / 8) << "little follows the last byte";
}

TEST(Planner, AFetchedChunkIsNamedAfterItsOwner) {
  const Plan plan =
      plan_gemm(even_problem(3, 384, 256, 64, {.direction = FERRY_DIRECTION_PULL}), hopper_like());
  EXPECT_EQ(plan.ranks[1].senders[0], 2);
  EXPECT_EQ(plan.ranks[1].senders[1], 0);
}

TEST(Planner, OutputChunksHaveTheSizeThatTheTuningAsksFor) {
  const Tuning one_tile{.chunk_bytes = int64_t{128} * 256 * kElementBytes};
  const Plan plan =
      plan_gemm(even_problem(2, 2 * 640, 256, 64, one_tile, FERRY_GEMM_AG), hopper_like());
  EXPECT_EQ(schedule_of(plan.ranks[0]).output_chunk_count, 5);
}

TEST(Planner, OutputChunksGrowWhereTheLinkIsTheSlower) {
  const Plan plan =
      plan_gemm(even_problem(8, 8 * 16384, 3584, 8192, {}, FERRY_GEMM_AG), hopper_like());
  const Schedule& schedule = schedule_of(plan.ranks[0]);
  EXPECT_LE(schedule.output_chunk_ends[0], plan.workers);
  EXPECT_EQ(schedule.output_chunk_count, 3);
}

TEST(Planner, EachWaveIsSentWhereTheGemmIsTheSlower) {
  const Plan plan =
      plan_gemm(even_problem(2, 2 * 4224, 4096, 32768, {}, FERRY_GEMM_AG), hopper_like());
  const Schedule& schedule = schedule_of(plan.ranks[0]);
  ASSERT_GE(schedule.output_chunk_count, 4);
  const int32_t* last = schedule.output_chunk_ends + schedule.output_chunk_count - 1;
  EXPECT_LE(last[0] - last[-1], plan.workers + 16);
}

TEST(Planner, AScatterServesEveryLinkEarlyAndKeepsItsOwnRowsForLast) {
  const Plan plan = plan_gemm(even_problem(4, 8192, 4096, 8192, {}, FERRY_GEMM_RS), hopper_like(3));
  const Schedule& schedule = schedule_of(plan.ranks[1]);
  std::vector<int> owners;
  for (const Strip& strip : std::span(schedule.strips, schedule.strip_count))
    owners.push_back(strip.begin / 2048);
  EXPECT_EQ(owners, (std::vector{2, 3, 0, 2, 3, 0, 2, 3, 0, 2, 3, 0, 1}));
}

TEST(Planner, AnAllToAllOfColumnsKeepsItsOwnForLast) {
  const Plan plan =
      plan_gemm(even_problem(4, 4 * 128, 4096, 8192, {}, FERRY_GEMM_A2A), hopper_like());
  std::vector<int> owners;
  for (const Tile& tile : tiles_of(schedule_of(plan.ranks[1]))) {
    if (tile.column % 1024 == 0) owners.push_back(tile.column / 1024);
  }
  EXPECT_EQ(owners, (std::vector{2, 3, 0, 1}));
}

TEST(Planner, AScatterOfFewRowsWastesNoTile) {
  const Plan plan = plan_gemm(even_problem(8, 64, 4096, 8192, {}, FERRY_GEMM_RS), hopper_like());
  EXPECT_EQ(tile_count(schedule_of(plan.ranks[3])), 4096 / 256);
}

TEST(Planner, MoverLoadHasWorkgroupsThatCopyOnlyWhereItUsesThem) {
  const auto units = [](ferry_gemm_operation operation, int k) {
    const GemmProblem problem =
        even_problem(4, 4096, 4096, k, {.mover = FERRY_MOVER_LOAD}, operation);
    return plan_gemm(problem, hopper_like()).mover_units;
  };
  for (const auto operation : {FERRY_AG_GEMM, FERRY_AG_GEMM_K, FERRY_GEMM_AG, FERRY_GEMM_RS}) {
    EXPECT_EQ(units(operation, 4096), 0) << name_of(operation);
  }
  EXPECT_GT(units(FERRY_AG_GEMM_K, 4000), 0) << "shards share blocks of columns";
  EXPECT_GT(units(FERRY_GEMM_AR, 4096), 0) << "the sums are gathered";
}

TEST(Planner, TheLargestDimensionsPlanOrAreRefused) {
  constexpr int kMost = FERRY_MAX_DIMENSION;
  for (const ferry_gemm_operation operation : kGemmOperations) {
    EXPECT_EQ(find_flaw(plan_gemm(even_problem(8, kMost, 8, kMost, {}, operation), hopper_like())),
              std::nullopt);
    EXPECT_EQ(find_flaw(plan_gemm(even_problem(8, 8, kMost, kMost, {}, operation), hopper_like())),
              std::nullopt);
    EXPECT_THROW(plan_gemm(even_problem(8, kMost, kMost, 1, {}, operation), hopper_like()), Error);
  }
}

TEST(Planner, TheWorkspaceIsAtMostTwoGatheredCopies) {
  for (int64_t k = 1; k < 300; ++k) {
    EXPECT_GE(workspace_pitch(k, FERRY_BF16), k);
    EXPECT_LE(workspace_pitch(k, FERRY_BF16), 2 * k);
  }
  EXPECT_EQ(workspace_pitch(8192, FERRY_BF16), 8192);
  EXPECT_EQ(workspace_pitch(77, FERRY_BF16), 128);
  EXPECT_EQ(workspace_pitch(77, FERRY_F32), 96);
}

}  // namespace
}  // namespace ferry
