// The MFMA kernels on a GPU, against the CPU.
#include <gtest/gtest.h>

#include <chrono>
#include <memory>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "tests/kernels/rocm/problem.hpp"

namespace ferry::rocm {
namespace {

using namespace std::chrono_literals;

class MfmaGemm : public testing::TestWithParam<Variant> {
 protected:
  void SetUp() override {
    if (kernels_here().empty())
      GTEST_SKIP() << "this build has no kernel for a GPU of this machine";
    ASSERT_EQ(load_gemm_kernels(), hipSuccess);
  }

  static int tile() { return GetParam().tile; }

  static void expect_right(const Shape& shape) {
    const Problem problem(GetParam(), shape);
    problem.run();
    EXPECT_TRUE(problem.verdict()) << shape.m << " x " << shape.n << " x " << shape.k;
  }
};

TEST_P(MfmaGemm, WholeAndEdgeTiles) {
  expect_right({.m = tile() + 19, .n = tile() + 40, .k = 200, .padding = 8, .bias = true});
}

TEST_P(MfmaGemm, FewerStepsThanThePipelineIsDeep) {
  for (const int k : {8, 64, 72, 128}) expect_right({.m = 1, .n = 8, .k = k});
}

TEST_P(MfmaGemm, OddShapes) {
  expect_right({.m = 1, .n = 1, .k = 1, .bias = true});
  expect_right({.m = tile() + 3, .n = tile() + 5, .k = 67, .padding = 2, .bias = true});
  expect_right({.m = 9, .n = 13, .k = 64, .bias = true});  // only C, if B is [N, K]
  expect_right(
      {.m = 9, .n = 13, .k = 69, .padding = 3, .tail_a = 3, .tail_b = 3});  // only the rows' ends
}

TEST_P(MfmaGemm, EachOperandOffItsAlignment) {
  expect_right({.m = 17, .n = 24, .k = 72, .tail_a = 1});
  expect_right({.m = 17, .n = 24, .k = 72, .tail_b = 3, .bias = true});
  expect_right({.m = 17, .n = 24, .k = 72, .tail_c = 4});
}

TEST_P(MfmaGemm, ShortStripsLeaveOtherRowsAlone) {
  for (const int k : {64, 61}) {
    Problem problem(GetParam(), {.m = 200, .n = 40, .k = k});
    Schedule& schedule = problem.args.schedule;
    schedule.strips[0] = {50, 185};
    schedule.strips[1] = {1, 2};
    schedule.strips[2] = {7, 40};
    schedule.strip_count = 3;
    problem.run();
    EXPECT_TRUE(problem.verdict()) << "k = " << k;
  }
}

TEST_P(MfmaGemm, KeepsNanAndInfinity) {
  const ferry_dtype dtype = GetParam().dtype;
  const Problem problem(GetParam(), {.m = 4, .n = 16, .k = 16, .bias = true});
  problem.a.at(0, 3) = 0xFFFF;  // a NaN whose rounding could carry out of the exponent
  problem.a.at(1, 5) = to_half(dtype, INFINITY);
  problem.bias.at(0, 9) = kHalfNan;
  for (int k = 0; k < 16; ++k) problem.a.at(2, k) = to_half(dtype, 32768);  // overflows f16
  problem.run();
  EXPECT_TRUE(problem.verdict());
}

// Rows 0 to 39 come in three slices along K, rows 40 to 59 are local, and the rest come whole.
// `gathered` holds NaNs until the worker has got as far as it can without the next chunk.
void expect_waits_for_chunks(const Variant& variant, int k, int tail) {
  Problem problem(variant, {.m = 70, .n = 24, .k = k});
  const Matrix gathered(70, k, 8, tail);
  const Mapped<TraceLog> log;
  GemmArgs& args = problem.args;
  args.input = args.input.from(40, 0);
  args.gathered = {gathered.memory.device(), gathered.ld, variant.dtype};
  args.log = log.device();
  args.workers = 1;
  Schedule& schedule = args.schedule;
  schedule.input_begin = 40;
  schedule.input_end = 60;
  schedule.strips[0] = {40, 60};
  schedule.strips[1] = {0, 40};
  schedule.strips[2] = {60, 70};
  schedule.strip_count = 3;

  struct Delivery {
    Arrival chunk;
    int k_end;
    uint32_t events_before;  // tiles and waits that the worker finishes without this chunk
  };
  const Delivery deliveries[] = {
      {{0, 40, 0}, 64, 1}, {{0, 40, 64}, 256, 2}, {{0, 40, 256}, k, 3}, {{60, 70, 0}, k, 5}};
  for (const Delivery& each : deliveries) schedule.chunks[schedule.chunk_count++] = each.chunk;

  start(args);
  EXPECT_EQ(hipStreamQuery(nullptr), hipErrorNotReady);
  for (int c = 0; c < schedule.chunk_count; ++c) {
    const auto& [chunk, k_end, events_before] = deliveries[c];
    const auto deadline = std::chrono::steady_clock::now() + 30s;
    while (load_relaxed(&problem.control->traced) < events_before &&
           std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(1ms);
    }
    std::this_thread::sleep_for(100ms);
    EXPECT_EQ(load_relaxed(&problem.control->traced), events_before) << "before chunk " << c;
    for (int row = chunk.row_begin; row < chunk.row_end; ++row) {
      std::copy_n(&problem.a.at(row, chunk.k_begin), k_end - chunk.k_begin,
                  &gathered.at(row, chunk.k_begin));
    }
    store_relaxed(&problem.control->signals[c], kRaised);
  }
  require(hipDeviceSynchronize());
  EXPECT_TRUE(problem.verdict());

  std::string events;
  for (const TraceEvent& event : std::span(log->events, problem.control->traced)) {
    events += (event.kind == FERRY_EVENT_WAIT ? " wait " : " tile ") + std::to_string(event.row);
    EXPECT_LT(0U, event.begin);
    EXPECT_LE(event.begin, event.end);
  }
  EXPECT_EQ(events, " tile 40 wait 0 wait 1 wait 2 tile 0 wait 3 tile 60");
}

TEST_P(MfmaGemm, WaitsForLateSlices) { expect_waits_for_chunks(GetParam(), 296, 0); }
TEST_P(MfmaGemm, WaitsForLateUnalignedSlices) {
  expect_waits_for_chunks(GetParam(), 293, 0);
  expect_waits_for_chunks(GetParam(), 296, 1);  // only `gathered` is unaligned
}

TEST_P(MfmaGemm, ReportsAChunkThatNeverComes) {
  Problem problem(GetParam(), {.m = 8, .n = 8, .k = 128});
  problem.fault_page->ranks[0].timeout_ticks = 1'000'000;
  problem.args.gathered = problem.args.input;
  Schedule& schedule = problem.args.schedule;
  schedule.input_end = 0;
  schedule.chunks[0] = {0, 8, 0};
  schedule.chunks[1] = {0, 8, 64};
  schedule.chunk_count = 2;
  problem.control->senders[1] = 6;
  problem.control->signals[0] = kRaised;
  problem.run();
  const Fault& fault = problem.fault_page->ranks[0].fault;
  EXPECT_EQ(problem.fault_page->poison, 1U);
  EXPECT_EQ(fault.kind, FaultKind::kRoundTimeout);
  EXPECT_EQ(fault.peer, 6);
  EXPECT_EQ(fault.index, 1);
}

TEST_P(MfmaGemm, LeavesTheRoundAndSpoilsAfterAFault) {
  Problem problem(GetParam(), {.m = 8, .n = 2 * tile() + 8, .k = 8, .padding = 8});
  problem.args.leaves = true;
  for (const uint32_t spoiled : {0, 1}) {
    problem.control->busy = 1;
    problem.control->spoiled = spoiled;
    problem.run();
    EXPECT_EQ(problem.control->busy, 0U);
    EXPECT_EQ(problem.control->finished, 0U);
    EXPECT_EQ(static_cast<bool>(problem.verdict()), spoiled == 0);
  }
  for (int64_t i = 0; i < problem.c.size; ++i) {
    const bool inside = i % problem.c.ld < problem.c.columns;
    ASSERT_EQ(problem.c.memory.host()[i], inside ? 0xFFFF : Problem::kUnwritten) << i;
  }
}

TEST_P(MfmaGemm, SharesTilesAmongNoMoreWorkersThanAllowed) {
  Problem problem(GetParam(), {.m = 10, .n = 8, .k = 8});
  const Mapped<TraceLog> log;
  problem.args.log = log.device();
  problem.args.workers = 9;
  problem.args.schedule.strip_count = 10;
  for (int i = 0; i < 10; ++i) problem.args.schedule.strips[i] = {i, i + 1};
  problem.run();
  EXPECT_TRUE(problem.verdict());
  ASSERT_EQ(problem.control->traced, 10U);
  for (const TraceEvent& event : std::span(log->events, 10)) EXPECT_LT(event.worker, 9);
}

TEST_P(MfmaGemm, SplitsTheLastWaveAlongK) {
  struct Case {
    int strips, workers, parts;
  };
  // Equal parts, more parts than steps, spans across tiles, and those after a whole wave.
  for (const auto [strips, workers, parts] : {Case{2, 6, 3}, {1, 8, 8}, {3, 4, 2}, {5, 3, 2}}) {
    Problem problem(GetParam(), {.m = strips, .n = 40, .k = 392, .bias = true});
    const Mapped<TraceLog> log;
    Schedule& schedule = problem.args.schedule;
    for (int i = 0; i < strips; ++i) schedule.strips[i] = {i, i + 1};
    schedule.strip_count = strips;
    schedule.k_parts = parts;
    problem.args.workers = workers;
    problem.args.log = log.device();
    problem.run();
    EXPECT_TRUE(problem.verdict()) << strips << " tiles on " << workers << " workers";
    EXPECT_EQ(problem.control->traced, static_cast<uint32_t>(strips));
  }
}

TEST_P(MfmaGemm, HalfTheWorkersStopForAnAbsentPeer) {
  Problem problem(GetParam(), {.m = 4, .n = 8, .k = 64});
  GemmArgs& args = problem.args;
  args.gathered = args.input;
  args.early = true;
  args.ranks = 2;
  args.workers = args.schedule.strip_count = 4;
  args.schedule.input_end = 0;
  for (int i = 0; i < 4; ++i) args.schedule.strips[i] = {i, i + 1};
  args.schedule.chunks[args.schedule.chunk_count++] = {0, 4, 0};
  problem.control->round = 1;
  start(args);
  for (int ms = 0; ms < 60'000 && load_relaxed(&problem.control->stopped) < 2; ++ms) {
    std::this_thread::sleep_for(1ms);
  }
  EXPECT_EQ(load_relaxed(&problem.control->stopped), 2U);
  store_relaxed(&problem.control->signals[0], kRaised);
  require(hipDeviceSynchronize());
  EXPECT_TRUE(problem.verdict());
}

// A, B and C lie side by side in the rows of one allocation, whose last rows are past 4 GiB.
// The main loops take the first pitch, and the second is too long for them.
TEST_P(MfmaGemm, OffsetsPastFourGibibytes) {
  const bool transposed = GetParam().layout == FERRY_LAYOUT_KN;
  for (const int64_t ld : {(1 << 22) - 8, 1 << 27}) {
    const int rows = round_up<int64_t>((int64_t{1} << 31) / ld + 2, 8);
    void* memory = nullptr;
    if (hipMalloc(&memory, rows * ld * 2) != hipSuccess) GTEST_SKIP() << "needs 6 GiB on the GPU";
    const std::unique_ptr<void, hipError_t (*)(void*)> owner(memory, hipFree);
    auto* const base = static_cast<uint16_t*>(memory);

    // Only A's last row is multiplied, by all of B.
    Problem problem(GetParam(), {rows, transposed ? 8 : rows, transposed ? rows : 8});
    const auto copy = [&](void* to, int64_t to_ld, const void* from, int64_t from_ld, int width,
                          int height) {
      require(hipMemcpy2D(to, to_ld * 2, from, from_ld * 2, width * 2, height, hipMemcpyDefault));
    };
    GemmArgs& args = problem.args;
    args.input.data = base;
    args.input.ld = ld;
    args.pairs[0] = Pair::of({base + 2048, ld}, {base + 4096, ld}, args.pairs[0].bias);
    args.schedule.strips[0] = {rows - 1, rows};
    const auto& [a, b, c] = std::tie(problem.a, problem.b, problem.c);
    copy(base + (rows - 1) * ld, ld, &a.at(rows - 1, 0), a.ld, a.columns, 1);
    copy(base + 2048, ld, b.memory.host(), b.ld, b.columns, b.rows);
    problem.run();
    copy(&c.at(rows - 1, 0), c.ld, args.c(0).at(rows - 1), ld, c.columns, 1);
    EXPECT_TRUE(problem.verdict()) << "ld = " << ld;
  }
}

INSTANTIATE_TEST_SUITE_P(Rocm, MfmaGemm, testing::ValuesIn(variants()),
                         testing::PrintToStringParamName());

class MfmaTiles : public MfmaGemm {
 protected:
  // A whole tile, and an edge beside it.
  static void expect_right_on_each(int k, int workers) {
    for (const GemmKernel& kernel : kernels_here()) {
      Problem problem(
          GetParam(),
          {.m = kernel.tile_m, .n = kernel.tile_n + 24, .k = k, .padding = 8, .bias = true});
      problem.args.schedule.tile_m = kernel.tile_m;
      problem.args.schedule.tile_n = kernel.tile_n;
      problem.args.schedule.k_parts = workers / 2;
      problem.args.workers = workers;
      problem.run();
      EXPECT_TRUE(problem.verdict()) << kernel.tile_m << "x" << kernel.tile_n;
    }
  }
};

// More steps than the deepest pipeline has stages, and part of another.
TEST_P(MfmaTiles, Whole) { expect_right_on_each(5 * 64 + 8, 2); }
TEST_P(MfmaTiles, Split) { expect_right_on_each(128, 4); }

INSTANTIATE_TEST_SUITE_P(Rocm, MfmaTiles, testing::ValuesIn(variants({256})),
                         testing::PrintToStringParamName());

// One that this build has kernels for.
GemmDevice any_device() {
  for (const char* name : {"gfx90a", "gfx942"}) {
    if (!gemm_kernels(name).empty()) return {name, 8};
  }
  return {"gfx950", 8};
}

TEST(MfmaKernels, NoneForAnotherArchitecture) {
  for (const char* name : {"gfx1100", "gfx94", ""}) EXPECT_TRUE(gemm_kernels(name).empty()) << name;
}

TEST(MfmaKernels, RefusesTypesThatItIsNotCompiledFor) {
  const GemmArgs args{.c_dtype = FERRY_F32, .workers = 1, .schedule = {.tile_m = 64, .tile_n = 64}};
  EXPECT_EQ(launch_gemm(args, any_device(), nullptr), hipErrorInvalidValue);
}

TEST(MfmaKernels, RefusesAnotherTargetsFp8) {
  const GemmDevice device = any_device();
  const ferry_dtype dtype = device.architecture == "gfx950" ? FERRY_E4M3FNUZ : FERRY_E4M3FN;
  const GemmArgs args{.input = {.dtype = dtype},
                      .b_dtype = dtype,
                      .workers = 1,
                      .schedule = {.tile_m = 64, .tile_n = 64}};
  EXPECT_EQ(launch_gemm(args, device, nullptr), hipErrorInvalidValue);
}

TEST(MfmaKernels, RefusesAnotherTile) {
  EXPECT_EQ(
      launch_gemm({.workers = 1, .schedule = {.tile_m = 256, .tile_n = 96}}, any_device(), nullptr),
      hipErrorInvalidValue);
}

}  // namespace
}  // namespace ferry::rocm
