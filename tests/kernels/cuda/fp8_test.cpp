// What only the Hopper GEMM's FP8 kernels do. The other files run them through the common cases.
#include <gtest/gtest.h>

#include <limits>

#include "tests/kernels/cuda/gemm_rig.hpp"

namespace ferry::cuda {
namespace {

class CudaFp8Gemm : public KernelTest {
 protected:
  static Fp8Mode mode() { return std::get<std::optional<Fp8Mode>>(GetParam()).value_or(Fp8Mode{}); }

  static void check_operands(const Problem& problem, const auto& a_at, const auto& b_at) {
    Rig gemm = rig(problem);
    gemm.fill(a_at, b_at);
    gemm.deliver_all();
    gemm.launch();
    gemm.finish();
    EXPECT_EQ(gemm.wrong_elements(), 0);
  }
};

// The ring of scales goes round several times, in whole and in short batches.
TEST_P(CudaFp8Gemm, LongRows) {
  check({.m = 140, .n = 300, .k = 4900, .ranks = 1, .rank = 0, .workers = 2});
  check({.m = 40, .n = 300, .k = 2800, .workers = 1, .b = {.offset = 1}});
}

// The second pair's blocks of scales start again at its own first row.
TEST_P(CudaFp8Gemm, TwoPairs) {
  for (const int offset : {0, 1}) {
    check({.m = 150, .n = 696, .k = 300, .bias = true, .b = {offset}, .second_n = 400});
  }
}

TEST_P(CudaFp8Gemm, Swiglu) {
  const Problem problem{.m = 200, .n = 848, .k = 400, .workers = 3, .swiglu = true};
  if (!std::get<GemmKernel>(GetParam()).fp8[kFullSums].has_swiglu) {
    EXPECT_EQ(launch_gemm(rig(problem).args(), {}, nullptr), cudaErrorInvalidValue);
    return;
  }
  check(problem);
  check({.m = 7, .n = 266, .k = 1000, .parts = 3, .swiglu = true});
  check({.m = 70, .n = 602, .k = 200, .b = {.offset = 1}, .swiglu = true});
}

// The last two have edges inside K steps. Some ranks have no columns.
TEST_P(CudaFp8Gemm, EachRanksColumnsHaveTheirOwnScales) {
  for (const std::vector<int>& owners :
       {std::vector{0, 128, 128, 512, 700}, {0, 0, 48, 50, 256, 599, 700, 700}, {0, 3, 700}}) {
    check_late_chunks({.m = 150, .n = 270, .k = 700, .workers = 2, .owners = owners});
  }
}

// Each element of C is one finite value of A's type, or of B's, times its scales.
TEST_P(CudaFp8Gemm, TakesEveryValue) {
  const auto values_of = [](ferry_dtype dtype) {
    return [format = Fp8Format::of(dtype)](int row, int column) {
      const float value = from_fp8(format, static_cast<uint8_t>(row % 2 * 128 + column));
      return std::isfinite(value) ? value : 0;
    };
  };
  const auto identity = [](int row, int column) { return row == column ? 0.125F : 0; };
  check_operands({.m = 2, .n = 128, .k = 128}, values_of(mode().a_dtype), identity);
  check_operands({.m = 128, .n = 2, .k = 128}, identity, values_of(mode().b_dtype));
}

TEST_P(CudaFp8Gemm, KeepsNanInItsRowAndColumn) {
  const auto nan_in = [](int spoiled) {
    return [spoiled](int row, int column) {
      return row == spoiled && column == 130 ? std::numeric_limits<float>::quiet_NaN()
                                             : static_cast<float>(row % 3);
    };
  };
  for (const int offset : {0, 1}) {
    check_operands({.m = 100, .n = 100, .k = 200, .b = {offset}}, nan_in(40), nan_in(9));
  }
}

// Beside the first step's sum of 2^13, the tensor cores would drop each later product: a 16th of
// the whole.
TEST_P(CudaFp8Gemm, KeepsSmallTermsBesideLargeSums) {
  if (mode().fast) GTEST_SKIP() << "fast accumulation may drop them";
  const auto element = [](int /*row*/, int column) { return column < 128 ? 8.F : 0.25F; };
  for (const int offset : {0, 1}) {
    check_operands({.m = 3, .n = 8, .k = 8192, .ranks = 1, .rank = 0, .b = {offset}}, element,
                   element);
  }
}

TEST_P(CudaFp8Gemm, RefusesWhatHopperLacks) {
  Rig gemm = rig({.m = 8, .n = 8, .k = 400});
  for (const auto spoil : {+[](GemmArgs& args) { args.input.dtype = FERRY_E4M3FNUZ; },
                           +[](GemmArgs& args) { args.b_dtype = FERRY_BF16; },
                           +[](GemmArgs& args) { args.b_layout = FERRY_LAYOUT_KN; },
                           +[](GemmArgs& args) { args.reach = Reach::kReadsRows; },
                           +[](GemmArgs& args) { args.schedule.chunks[1].k_begin = 64; }}) {
    GemmArgs args = gemm.args();
    spoil(args);
    EXPECT_EQ(launch_gemm(args, {}, nullptr), cudaErrorInvalidValue);
  }
}

INSTANTIATE_TEST_SUITE_P(Fp8, CudaFp8Gemm, testing::ValuesIn(fp8_variants()), name_of);

}  // namespace
}  // namespace ferry::cuda
