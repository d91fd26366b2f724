// How the MFMA GEMM cuts its work into items and deals them, through the kernel's own arithmetic.
#include "kernels/rocm/gemm/items.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <set>
#include <vector>

namespace ferry::rocm {
namespace {

// One row of tiles.
Schedule schedule_with(int32_t tiles, int32_t k, int32_t parts) {
  return {.m = 1,
          .n = tiles,
          .k = k,
          .tile_m = 1,
          .tile_n = 1,
          .group_m = 1,
          .strip_count = 1,
          .strips = {{0, 1}},
          .k_parts = parts};
}

// Each tile's parts follow each other along K, and each has its own slot.
void expect_covers(const Split& split, int32_t tiles) {
  std::vector<Part> latest(tiles, Part{.index = -1});
  std::set<int32_t> slots;
  for (int32_t item = 0; item < tiles + split.extra_items(); ++item) {
    for (int which = 0; which < split.parts_in(item); ++which) {
      const Part part = split.part_of(item, which);
      Part& before = latest.at(part.tile);
      ASSERT_EQ(part.step_begin, before.step_end);
      ASSERT_LT(part.step_begin, part.step_end);
      ASSERT_EQ(part.index, before.index + 1);
      ASSERT_TRUE(part.index == 0 ||
                  (part.count == before.count && part.first_slot == before.first_slot));
      before = part;
      if (part.count == 1) continue;
      ASSERT_LT(part.first_slot + part.index, split.slots());
      ASSERT_TRUE(slots.insert(part.first_slot + part.index).second);
    }
  }
  for (const Part& part : latest) {
    ASSERT_EQ(part.step_end, split.steps);
    ASSERT_EQ(part.index, part.count - 1);
  }
}

TEST(MfmaItems, EveryStepOfEveryTileIsInOnePart) {
  for (const int workers : {1, 7, 304}) {
    for (const int tiles : {1, 2, 5, 20, 160, 303, 304, 400, 913}) {
      for (const int k : {1, 65, 448, 8200}) {
        for (const int parts : {1, 2, 3, 16, 400}) {
          for (const bool sliced : {false, true}) {
            SCOPED_TRACE(testing::Message() << tiles << " " << workers << " " << k << " " << parts);
            Schedule schedule = schedule_with(tiles, k, parts);
            if (sliced) schedule.chunks[schedule.chunk_count++] = {0, 1, 64};
            const Split split = split_for(schedule, kStepK, workers, 2 * workers);
            EXPECT_LE(split.spans, workers);
            EXPECT_EQ(split.count, split_for(schedule, kStepK, workers, INT32_MAX).count);
            expect_covers(split, tiles);
          }
        }
      }
    }
  }
}

TEST(MfmaItems, SpansFillTheLastWave) {
  const Split split = split_for(schedule_with(304 + 160, 8192, 2), kStepK, 304, 608);
  EXPECT_EQ(split.first, 304);
  EXPECT_EQ(split.length, ceil_div(160 * 128, 304));
  EXPECT_EQ(split_for(schedule_with(304 + 160, 8192, 2), kStepK, 304, 400).count, 0)
      << "too little scratch";
}

TEST(MfmaItems, OnlyLongRowsOfWholeChannelsAreStaggered) {
  const auto start = [](int32_t k, int32_t column, bool in_order = false) {
    Schedule schedule = schedule_with(100, k, 1);
    schedule.in_order = in_order;
    return first_step(schedule, kStepK, {.column = column}, {column, 0, k / kStepK});
  };
  EXPECT_EQ(start(8192, 3), 6);
  EXPECT_EQ(start(8192, 9), 2);
  EXPECT_EQ(start(8192, 3, true), 0);
  EXPECT_EQ(start(8192 + 64, 3), 0);
  EXPECT_EQ(start(1024, 3), 0);
}

// Even one XCD alone gets them all, its own first.
TEST(MfmaItems, EachIsDrawnOnceWhereverWorkersRun) {
  for (const uint32_t xcds : {1, 2, 6, 8}) {
    for (const int32_t items : {1, 7, 160, 304, 1000}) {
      for (const uint32_t present : {1U, xcds}) {
        const auto control = std::make_unique<Control>();
        const Batches batches{items + 5, 304, 2, {{0, 5}, {5, items + 5}}};
        std::vector<int32_t> drawn, all(items);
        for (uint32_t turn = 0; drawn.size() <= all.size(); ++turn) {
          const int32_t item = draw_near(*control, batches, 1, turn % present, xcds);
          if (item == kNoItem) break;
          drawn.push_back(item);
        }
        std::ranges::sort(drawn);
        std::iota(all.begin(), all.end(), 5);
        EXPECT_EQ(drawn, all) << xcds << " XCDs, " << present << " present";
      }
    }
  }
}

TEST(MfmaItems, AnXcdGetsNeighboursInEachWave) {
  const Deal deal(304 + 80, 304, 8);
  for (uint32_t draw = 0; draw < 38; ++draw) EXPECT_EQ(deal.item(3, draw), 3 * 38 + draw);
  for (uint32_t draw = 0; draw < 10; ++draw) EXPECT_EQ(deal.item(3, 38 + draw), 304 + 30 + draw);
  EXPECT_FALSE(deal.has(3, 48));
}

}  // namespace
}  // namespace ferry::rocm
