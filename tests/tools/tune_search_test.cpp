// The search, on times that the tests make up.
#include "tools/ferry/tune/search.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <set>

#include "runtime/plan/problem.hpp"

namespace ferry::cli {
namespace {

constexpr std::array<int32_t, 7> kTiles = {128, 256, 256, 256, 16, 48, 0};
const Shape kShape{.ranks = 8, .m = 4096, .n = 4096, .k = 4096};

// Refuses the ring, and by default has engines push for the first tile.
struct Model final : Trials {
  std::optional<ferry_plan_info> explain(const ferry_tuning& tuning) override {
    if (tuning.route == FERRY_ROUTE_RING) return std::nullopt;
    const auto given = [](int32_t value, int32_t otherwise) {
      return value != 0 ? value : otherwise;
    };
    return ferry_plan_info{.mover = given(tuning.mover, FERRY_MOVER_ENGINE),
                           .direction = given(tuning.direction, FERRY_DIRECTION_PUSH),
                           .tile_m = given(tuning.tile_m, kTiles[0]),
                           .tile_n = given(tuning.tile_n, kTiles[1]),
                           .mover_units = given(tuning.mover_units, 8),
                           .gemm = given(tuning.gemm, FERRY_MULTIPLIER_FERRY)};
  }
  void check(const ferry_tuning& tuning) override {
    EXPECT_TRUE(explain(tuning));
    checked.insert(read_tuning(tuning));
  }
  double seconds(const ferry_tuning& tuning) override {
    EXPECT_TRUE(checked.contains(read_tuning(tuning)));
    return time(read_tuning(tuning));
  }
  bool proceed(const ferry_tuning& /*tuning*/, double share) override {
    EXPECT_GE(share, std::exchange(done, share));
    return --allowed >= 0;
  }

  SearchResult run() { return search(kShape, kTiles.data(), *this); }

  std::function<double(const Tuning&)> time;
  std::set<Tuning> checked;
  double done = 0;
  int allowed = 1000;
};

TEST(TuneSearch, FindsTheBestOfEveryChoice) {
  const Tuning best{.chunk_bytes = 1 << 20,
                    .k_slices = 4,
                    .tile_m = 16,
                    .tile_n = 48,
                    .group_m = 8,
                    .mover = FERRY_MOVER_CU,
                    .mover_units = 16,
                    .gemm = FERRY_MULTIPLIER_FERRY,
                    .queues = 7};
  Model model;
  model.time = [&](const Tuning& t) {
    return 10 - (t.mover == best.mover) - (t.tile_m == best.tile_m) - (t.group_m == best.group_m) -
           (t.chunk_bytes == best.chunk_bytes) - (t.k_slices == best.k_slices) -
           (t.queues == best.queues) - (t.mover_units == best.mover_units);
  };
  const SearchResult result = model.run();
  EXPECT_EQ(read_tuning(result.tuning), best);
  EXPECT_EQ(result.default_seconds, 10);
  EXPECT_EQ(result.tuned_seconds, 3);
  EXPECT_TRUE(result.complete);
}

TEST(TuneSearch, TriesEachTileAfterTheVendorHasWon) {
  for (const double tiled : {1.0, 3.0}) {
    Model model;
    model.time = [&](const Tuning& t) {
      return t.gemm == FERRY_MULTIPLIER_VENDOR ? 2 : t.tile_m == 256 ? tiled : 4;
    };
    EXPECT_EQ(model.run().tuned_seconds, std::min(tiled, 2.0));
  }
}

TEST(TuneSearch, TakesNeitherNoiseNorDriftForAGainButSeesOneThroughThem) {
  for (const double gain : {0.0, 0.2}) {
    int kept = 0;
    for (int seed = 0; seed < 100; ++seed) {
      std::mt19937 generator(seed);
      double drift = 1;
      Model model;
      model.time = [&](const Tuning& t) {
        const double noise = static_cast<double>(generator() % 1000) * 1e-4;
        return (drift *= 0.999) * (1 + noise - (t.mover == FERRY_MOVER_LOAD ? gain : 0));
      };
      kept += read_tuning(model.run().tuning) != Tuning{};
    }
    EXPECT_EQ(kept, gain > 0 ? 100 : 0);
  }
}

TEST(TuneSearch, KeepsWhatItHasWhenTimeRunsOut) {
  Model model;
  model.allowed = 2;
  model.time = [](const Tuning& t) { return t.direction == FERRY_DIRECTION_PULL ? 1 : 2; };
  const SearchResult result = model.run();
  EXPECT_EQ(result.tuning.direction, FERRY_DIRECTION_PULL);
  EXPECT_EQ(result.candidates, 2);
  EXPECT_FALSE(result.complete);
}

}  // namespace
}  // namespace ferry::cli
