// Every Hopper GEMM kernel against a reference in double, with no world around it.
#include "kernels/cuda/gemm.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "tests/kernels/cuda/gemm_rig.hpp"

namespace ferry::cuda {
namespace {

class CudaGemm : public KernelTest {};

TEST_P(CudaGemm, ManyTilesForEachWorker) {
  check({.m = 768, .n = 1040, .k = 448, .workers = 2});
  check({.m = 768, .n = 1040, .k = 64, .workers = 3, .bias = true});
}

TEST_P(CudaGemm, RaggedShapes) {
  check({.m = 1, .n = 1, .k = 1, .ranks = 1, .rank = 0});
  check({.m = 2, .n = 24, .k = 8, .ranks = 4, .rank = 3});  // a rank with no rows
  check({.m = 7, .n = 264, .k = 72, .bias = true});
  check({.m = 1000, .n = 531, .k = 133, .bias = true});
}

TEST_P(CudaGemm, UnalignedOutput) {
  check({.m = 301, .n = 333, .k = 128, .workers = 2, .c = {.offset = 1}});
  check({.m = 301, .n = 320, .k = 128, .bias = true, .c = {.padding = 3}});
}

TEST_P(CudaGemm, UnalignedInputs) {
  check({.m = 700, .n = 531, .k = 199, .workers = 2, .bias = true, .input = {.padding = 1}});
  check({.m = 301, .n = 200, .k = 64, .gathered = {.offset = 1}});
  check({.m = 7, .n = 333, .k = 453, .b = {.offset = 3, .padding = 5}});
}

TEST_P(CudaGemm, WaitsForLateChunks) {
  check_late_chunks({.m = 700, .n = 520, .k = 440});
  check_late_chunks({.m = 700, .n = 520, .k = 440, .workers = 2});
  check_late_chunks({.m = 700, .n = 520, .k = 440, .gathered = {.padding = 1}});
}

TEST_P(CudaGemm, SplitsTheRaggedWaveAlongK) {
  // With no chunks it is the last wave, and with slices the last but one.
  check({.m = 300, .n = 520, .k = 900, .ranks = 1, .rank = 0, .workers = 7, .parts = 4});
  check({.m = 7, .n = 264, .k = 1000, .ranks = 1, .rank = 0, .bias = true, .parts = 7});
  check({.m = 300, .n = 700, .k = 130, .workers = 8, .parts = 16});
  for (const int workers : {4, 5, 7})
    check({.m = 300, .n = 520, .k = 1500, .workers = workers, .parts = 2});
  check_late_chunks({.m = 300, .n = 250, .k = 440, .ranks = 2, .workers = 60, .parts = 3});

  // Each launch leaves the counts ready for the next.
  Rig gemm = rig({.m = 130, .n = 100, .k = 512, .ranks = 1, .rank = 0, .parts = 3});
  gemm.launch();
  gemm.finish();
  must(cudaMemset(gemm.c().at(0, 0), 0xFF, 2 * gemm.c().size));
  must(cudaDeviceSynchronize());
  gemm.launch();
  gemm.finish();
  EXPECT_EQ(gemm.wrong_elements(), 0);
}

TEST_P(CudaGemm, MixesInputAndGatheredRows) {
  for (const int offset : {0, 1}) {
    for (const int rank : {0, 1, 2}) {
      check({.m = 8, .n = 40, .k = 136, .rank = rank, .b = {offset}, .mixed = true});
      check({.m = 425, .n = 40, .k = 136, .rank = rank, .b = {offset}, .mixed = true});
    }
  }
  check_late_chunks({.m = 200, .n = 100, .k = 440, .parts = 2, .mixed = true});
}

TEST_P(CudaGemm, StartsAtAnotherColumn) {
  for (const int offset : {0, 1}) {
    check_late_chunks(
        {.m = 700, .n = 530, .k = 440, .workers = 2, .bias = true, .b = {offset}, .rotated = true});
  }
  check({.m = 300, .n = 530, .k = 900, .workers = 7, .parts = 4, .mixed = true, .rotated = true});
  check({.m = 300, .n = 530, .k = 1500, .workers = 5, .parts = 2, .rotated = true});
}

TEST_P(CudaGemm, RefusesTypesThatItIsNotCompiledFor) {
  Rig gemm = rig({.m = 8, .n = 8, .k = 8, .ranks = 1, .rank = 0});
  gemm.args().c_dtype = FERRY_F32;
  EXPECT_EQ(launch_gemm(gemm.args(), {}, nullptr), cudaErrorInvalidValue);
}

TEST_P(CudaGemm, EndsWhenAChunkNeverComes) {
  for (const int offset : {0, 1}) {
    Rig gemm = rig({.m = 300, .n = 300, .k = 200, .ranks = 2, .workers = 2, .b = {offset}});
    gemm.fault_page().ranks[0].timeout_ticks = 2'000'000;
    gemm.launch();
    gemm.finish();
    EXPECT_EQ(gemm.fault_page().poison, 1U);
    EXPECT_EQ(gemm.fault_page().ranks[0].fault.kind, FaultKind::kRoundTimeout);
  }
}

TEST_P(CudaGemm, TracesEachTileOnceAndInOrder) {
  for (const int offset : {0, 1}) {
    Rig gemm = rig({.m = 600, .n = 600, .k = 200, .workers = 3, .b = {offset}, .rotated = true});
    gemm.deliver_all();
    std::map<std::pair<int, int>, int> numbers;  // of the tiles not yet seen
    TileOrder order(gemm.schedule());
    Tile tile{};
    for (int i = 0; order.find(i, tile); ++i) numbers[{tile.row, tile.column}] = i;
    std::map<int, std::vector<int>> by_worker;
    for (const TraceEvent& event : gemm.run_traced()) {
      ASSERT_LT(event.worker, 3 * (offset == 0 ? 1 : std::get<GemmKernel>(GetParam()).units));
      EXPECT_LE(event.begin, event.end);
      if (event.kind != FERRY_EVENT_TILE) continue;
      const auto number = numbers.extract({event.row, event.column});
      ASSERT_FALSE(number.empty());
      by_worker[event.worker].push_back(number.mapped());
    }
    EXPECT_TRUE(numbers.empty());
    for (const auto& [worker, taken] : by_worker) EXPECT_TRUE(std::ranges::is_sorted(taken));
    EXPECT_EQ(gemm.wrong_elements(), 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, CudaGemm,
                         testing::Combine(testing::ValuesIn(gemm_kernels().begin(),
                                                            gemm_kernels().end()),
                                          testing::Values(FERRY_BF16, FERRY_F16),
                                          testing::Values(FERRY_LAYOUT_NK, FERRY_LAYOUT_KN),
                                          testing::Values(std::optional<Fp8Mode>())),
                         name_of);
INSTANTIATE_TEST_SUITE_P(Fp8, CudaGemm, testing::ValuesIn(fp8_variants()), name_of);

}  // namespace
}  // namespace ferry::cuda
