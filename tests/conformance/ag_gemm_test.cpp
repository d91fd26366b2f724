// AG-GEMM gives the right result for every shape, operand and plan.

#include "tests/conformance/harness/gemm.hpp"
#include "tests/conformance/harness/trace.hpp"

namespace ferry::conformance {
namespace {

// The widest range of teams shares one world for a little of everything.
FERRY_SCENARIO(AgGemm, Shapes, .threads = {1, 2, 3, 4, 8}, .processes = {1, 2, 3, 4, 8},
               .small_threads = {2, 4}, .small_processes = {2}, .nodes = {"aabb", "abac"}) {
  World world(rank);
  const int64_t w = rank.count();
  check_all(world, {{1, 16 * w, 64},
                    {7, 8 * w + 1, 33},
                    {scaled(1000, 150), scaled(129, 9) * w + 2 - (w + 1) % 2, scaled(131, 19)},
                    {.m = std::max<int64_t>(w - 1, 1), .n = 13, .k = 7, .gathered = true},
                    {.m = 9, .n = std::max<int64_t>(w - 1, 1), .k = 16, .gathered = true}});
  if (is_small()) return;
  check_all(world, {{1, 1, 1},
                    {.m = 1000, .n = 64 * w, .k = 256, .real = true},
                    {.m = 128, .n = 512, .k = 64, .gathered = true}});
  check_series(world, {{512, 32 * w, 64}, {16, 32 * w, 64}, {1, 32 * w, 64}}, 7);
  check_replay(world, {{40, 8 * w, 64}, {7, 8 * w + 1, 33}}, 8);
}

FERRY_SCENARIO(AgGemm, Once, .threads = {2}, .small_threads = {8}) {
  World world(rank);
  check_all(world, {{.m = 67, .n = 16 * rank.count(), .k = 64, .real = true}});
}

FERRY_SCENARIO(AgGemm, Operands, .threads = {1, 3}, .processes = {2}, .small_threads = {2},
               .nodes = {"aabb"}) {
  World world(rank);
  const int64_t w = rank.count();
  const int64_t m = scaled(300, 20);
  const int64_t n = scaled(136, 24) * w;
  const int64_t k = scaled(200, 40);
  for (const ferry_dtype dtype : {FERRY_BF16, FERRY_F16}) {
    for (const ferry_layout layout : {FERRY_LAYOUT_NK, FERRY_LAYOUT_KN}) {
      check_all(world, {{m, n, k, dtype, layout, 8, 0, true, true, true},
                        {m + 1, n + 1, k + 1, dtype, layout, 3, 1, true, true}});
      if (is_small()) continue;
      check_all(world, {{m, n, k, dtype, layout},
                        {m, n, k, dtype, layout, 0, 1, true},
                        {m, n, k, dtype, layout, 2},
                        {m, n + w, k - 3, dtype, layout, 3, 0, true}});
    }
  }

  // One rank has every row, and another every column; then a staircase.
  Problem lopsided{.m = m, .n = 24, .k = k, .bias = true, .gathered = true};
  lopsided.m_counts = lopsided.n_counts = std::vector<int64_t>(w);
  lopsided.m_counts.back() = lopsided.m;
  lopsided.n_counts.front() = lopsided.n;
  Problem stairs{.m = 0, .n = 0, .k = k, .gathered = true};
  for (int64_t i = 0; i < w; ++i) {
    stairs.m += stairs.m_counts.emplace_back(1 + i * scaled(130, 9));
    stairs.n += stairs.n_counts.emplace_back(5 * (w - i));
  }
  check_all(world, {lopsided, stairs});
}

FERRY_SCENARIO(AgGemm, Plans, .threads = {2, 4}, .processes = {3}, .small_threads = {2, 4},
               .nodes = {"aabb"}) {
  World world(rank);
  const int64_t w = rank.count();
  constexpr ferry_tuning kPush{.direction = FERRY_DIRECTION_PUSH, .route = FERRY_ROUTE_DIRECT};
  constexpr ferry_tuning kPull{.direction = FERRY_DIRECTION_PULL, .route = FERRY_ROUTE_DIRECT};
  constexpr ferry_tuning kRing{.direction = FERRY_DIRECTION_PUSH, .route = FERRY_ROUTE_RING};
  for (const ferry_tuning& tuning : {kPush, kPull, kRing}) {
    if (is_out_of_reach(tuning)) continue;
    for (const Place place : {Place::kOrdinary, Place::kDeviceHeap, Place::kHostHeap}) {
      const Gemm gemm(world, {.m = scaled(70, 5) * w + 1,
                              .n = 16 * w,
                              .k = 64,
                              .gathered = true,
                              .a = place,
                              .tuning = tuning});
      const ferry_plan_info plan = gemm.explain();
      EXPECT_EQ(plan.direction, tuning.direction);
      EXPECT_EQ(plan.route, tuning.route);
      EXPECT_NE(plan.carrier, FERRY_CARRIER_NONE);
      // Shards that a rank pulls on one queue may share a signal.
      EXPECT_GE(plan.chunks, tuning.direction == FERRY_DIRECTION_PULL ? 1 : w - 1);
      EXPECT_FALSE(place == Place::kDeviceHeap && plan.staged != 0);
      gemm.run(static_cast<uint64_t>(place));
    }

    // Many chunks, the last of them cut along K into two-dimensional copies.
    Problem cut{.m = scaled(260, 6) * w,
                .n = 8 * w,
                .k = scaled(512, 256),
                .gathered = true,
                .tuning = tuning};
    cut.tuning.chunk_bytes = 16 * kKiB;
    cut.tuning.k_slices = 4;
    const Gemm gemm(world, cut);
    EXPECT_GT(gemm.explain().chunks, w - 1);
    gemm.run(3);
    if (is_small()) continue;

    Problem ragged = cut;
    ragged.m = 45 * w + 1;
    ragged.k = 333;
    ragged.padding = ragged.offset = 1;
    ragged.a = Place::kDeviceHeap;
    Problem sparse = cut;
    sparse.m = w - 1;
    sparse.a = Place::kDeviceHeap;
    check_all(world, {ragged, sparse});
  }
}

// Asks for every likely tile, and runs those that the back end has.
FERRY_SCENARIO(AgGemm, Tiles, .threads = {2}, .small_threads = {2}) {
  World world(rank);
  const Buffer neighbour(world, 4 * kKiB, Place::kDeviceHeap);
  const Bytes untouched = random_bytes(1, neighbour.size());
  neighbour.write(untouched);
  Gemm gemm(world, {.m = scaled(1024, 70), .n = scaled(600, 48), .k = scaled(192, 64)});
  int found = 0;
  for (int tile_m = 16; tile_m <= 256; tile_m += 16) {
    for (int tile_n = 16; tile_n <= 256; tile_n += 16) {
      gemm.tuning() = {.size = sizeof(ferry_tuning), .tile_m = tile_m, .tile_n = tile_n};
      const ferry_gemm_args args = gemm.args();
      ferry_plan_info plan{sizeof plan};
      if (ferry_gemm_explain(world.get(), &args, &plan) != FERRY_OK) continue;
      EXPECT_EQ(std::pair(plan.tile_m, plan.tile_n), std::pair(tile_m, tile_n));
      for (const int group : scaled<std::vector<int>>({1, 3, 24}, {3})) {
        gemm.tuning().group_m = group;
        gemm.tuning().chunk_bytes = group == 3 ? 1 : 0;  // more chunks than there are signals
        gemm.run(++found);
      }
    }
  }
  EXPECT_GT(found, 0);
  EXPECT_TRUE(same(neighbour.read(), untouched));
}

FERRY_SCENARIO(AgGemm, Phases, .threads = {3}, .small_threads = {2}, .nodes = {"aabb"}) {
  World world(rank);
  for (const int direction : {FERRY_DIRECTION_PUSH, FERRY_DIRECTION_PULL}) {
    if (is_out_of_reach({.direction = direction})) continue;
    Gemm gemm(world, {.m = scaled(400, 20), .n = 48, .k = 64, .tuning = {.direction = direction}});
    const auto call = [&](ferry_phases phases) {
      gemm.tuning().phases = phases;
      world.run([&] { gemm.enqueue(); });
    };
    gemm.load(1);
    call(FERRY_PHASES_SERIAL);
    gemm.verify(1);

    gemm.load(2);
    const Bytes blank = gemm.c().read();
    call(FERRY_PHASES_TRANSFER_ONLY);
    EXPECT_TRUE(same(gemm.c().read(), blank));
    call(FERRY_PHASES_GEMM_ONLY);
    gemm.verify(2);

    gemm.load(3);
    call(FERRY_PHASES_OVERLAPPED);
    gemm.verify(3);
  }
}

FERRY_SCENARIO(AgGemm, PassivePeers, .threads = {1}, .small_threads = {1}) {
  for (const auto& [own, ranks] : {std::pair(0, 2), std::pair(2, scaled(8, 4))}) {
    World world(rank, {.passive_ranks = ranks, .passive_rank = own});
    Gemm gemm(world, {.m = scaled(1000, 21),
                      .n = 24 * ranks,
                      .k = scaled(512, 128),
                      .gathered = true,
                      .a = Place::kDeviceHeap});
    EXPECT_EQ(gemm.explain().direction, FERRY_DIRECTION_PULL);
    gemm.run(1);
    gemm.tuning().k_slices = 2;
    gemm.run(2);
    const Graph graph = world.capture([&] { gemm.enqueue(); });
    for (const uint64_t seed : {3, 4}) {
      gemm.load(seed);
      world.run(graph);
      gemm.verify(seed);
    }
  }
}

FERRY_SCENARIO(AgGemm, Trace, .threads = {2}, .small_threads = {2}) {
  World world(rank, {.settings = "trace=1"});
  const int64_t m = scaled(700, 20);
  const int64_t own_n = scaled(300, 16);
  const Gemm gemm(
      world,
      {.m = m, .n = 2 * own_n, .k = 64, .tuning = {.trace = 1, .mover = FERRY_MOVER_ENGINE}});
  const ferry_plan_info plan = gemm.explain();
  gemm.run(1);
  gemm.run(2);

  const auto [tiles, copies] = check_trace(world, m, own_n);
  EXPECT_GT(copies, 0);
  EXPECT_GE(tiles, (m + plan.tile_m - 1) / plan.tile_m * ((own_n + plan.tile_n - 1) / plan.tile_n));
}

// Rows lie more than 4 GiB from their matrix's start. Only the touched pages need host memory.
FERRY_SCENARIO(AgGemm, LargeOffsets, .threads = {2}) {
  constexpr int64_t kRows = 10, kColumns = 8;
  constexpr size_t kRowBytes = kColumns * sizeof(uint16_t), kPitch = 512 * kMiB + 256;
  World world(rank, {.device_heap = kRows * kPitch});
  const Buffer far(world, (kRows - 1) * kPitch + kRowBytes, Place::kDeviceHeap);

  const Gemm tall(world, {2 * kRows, 2 * kColumns, kColumns});
  tall.load(1);
  for (int row = 0; row < kRows; ++row) {
    world.copy(far.at(row * kPitch), tall.a().at(row * kRowBytes), kRowBytes);
  }
  ferry_gemm_args args = tall.args();
  args.a = far.at();
  args.lda = kPitch / sizeof(uint16_t);
  world.run([&] { require(ferry_gemm(world.get(), &args, world.stream())); });
  tall.verify(1);

  const Gemm gemm(world, {kRows, 2 * kColumns, kColumns});
  gemm.load(2);
  args = gemm.args();
  auto* const dense_c = static_cast<std::byte*>(args.c);
  args.c = far.at();
  args.ldc = kPitch / sizeof(uint16_t);
  world.run([&] { require(ferry_gemm(world.get(), &args, world.stream())); });
  for (int row = 0; row < kRows; ++row) {
    world.copy(dense_c + row * kRowBytes, far.at(row * kPitch), kRowBytes);
  }
  gemm.verify(2);
}

}  // namespace
}  // namespace ferry::conformance
