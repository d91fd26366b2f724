// The MFMA kernels for FP8 on a GPU, against the CPU.
#include <gtest/gtest.h>

#include <chrono>
#include <thread>

#include "kernels/rocm/gemm/estimates.hpp"
#include "tests/kernels/rocm/fp8_problem.hpp"

namespace ferry::rocm {
namespace {

using namespace std::chrono_literals;
using enum Scaling;

class MfmaFp8 : public testing::Test {
 protected:
  void SetUp() override {
    if (kernels_here().empty() || types().empty()) {
      GTEST_SKIP() << "this build has no FP8 kernel for a GPU of this machine";
    }
    ASSERT_EQ(load_gemm_kernels(), hipSuccess);
  }

  static std::span<const ferry_dtype> types() {
    return target_of(device_here().architecture)->fp8_types;
  }

  static Fp8Case of(int m, std::vector<int> widths, int k, Scaling a, Scaling b) {
    return {m, k, std::move(widths), a, b, types()[0], types()[0]};
  }

  // Returns C.
  static std::vector<uint16_t> expect_right(const Fp8Case& shape) {
    const Fp8Problem problem(shape);
    problem.run();
    EXPECT_TRUE(problem.verdict())
        << shape.m << " x " << shape.widths[0] << " x " << shape.k << " of "
        << dtype_name(shape.a_dtype) << " and " << dtype_name(shape.b_dtype) << " in tiles of "
        << shape.tile_m << " x " << shape.tile_n << ", with scalings "
        << static_cast<int>(shape.a_scaling) << " and " << static_cast<int>(shape.b_scaling);
    return problem.bits_of_c();
  }

  // A whole tile and an edge beside it, for more steps than any pipeline has stages, and part of
  // another. The first pair of types has them all, and the others a few rows.
  static void expect_right_on_each_tile(Scaling scaling, bool swiglu) {
    int tiles = 0;
    for (const GemmKernel& kernel : kernels_here()) {
      const GemmKernel::Fp8& loop = kernel.fp8[scaling == kBlocks ? kScaledAlongK : kFullSums];
      if (loop.flops == 0 || (swiglu && !loop.has_swiglu)) continue;
      ++tiles;
      const int products = swiglu ? 2 : 1;
      Fp8Case shape = of(kernel.tile_m, std::vector(products, kernel.tile_n / products + 24),
                         5 * 128 + 40, scaling, scaling);
      shape.tile_m = kernel.tile_m;
      shape.tile_n = kernel.tile_n;
      shape.swiglu = swiglu;
      shape.bias = !swiglu;
      for (const ferry_dtype a : types()) {
        for (const ferry_dtype b : types()) {
          shape.a_dtype = a;
          shape.b_dtype = b;
          expect_right(shape);
          shape.m = 3;
          shape.k = 128;
        }
      }
    }
    EXPECT_GT(tiles, 0);
  }
};

TEST_F(MfmaFp8, EachTileWithRowScales) { expect_right_on_each_tile(kRows, false); }
TEST_F(MfmaFp8, EachTileWithBlockScales) { expect_right_on_each_tile(kBlocks, false); }
TEST_F(MfmaFp8, EachSwigluTileWithRowScales) { expect_right_on_each_tile(kRows, true); }
TEST_F(MfmaFp8, EachSwigluTileWithBlockScales) { expect_right_on_each_tile(kBlocks, true); }

// C is the outer product of every value of A's type and of B's.
TEST_F(MfmaFp8, EveryValueOfEveryType) {
  for (const ferry_dtype a : types()) {
    for (const ferry_dtype b : types()) {
      for (const auto& [k, scaling] : {std::pair{128, kTensor}, {1, kBlocks}}) {
        Fp8Case shape = of(256, {256}, k, scaling, scaling);
        shape.a_dtype = a;
        shape.b_dtype = b;
        const Fp8Problem problem(shape);
        for (const Fp8Matrix* matrix : {&problem.a, &problem.bs[0]}) {
          for (int bits = 0; bits < 256; ++bits) {
            std::fill_n(&matrix->at(bits, 0), k, 0);
            matrix->at(bits, k - 1) = bits;
          }
        }
        problem.run();
        EXPECT_TRUE(problem.verdict()) << dtype_name(a) << " by " << dtype_name(b) << ", k = " << k;
      }
    }
  }
}

TEST_F(MfmaFp8, AnyScalingWithAnyOther) {
  for (const Scaling a : {kTensor, kRows, kBlocks, kOwners}) {
    for (const Scaling b : {kTensor, kRows, kBlocks}) {
      for (const bool swiglu : {false, true}) {
        Fp8Case shape = of(19, std::vector(swiglu ? 2 : 1, 141), 300, a, b);
        shape.edges = {0, 256, 300};
        shape.c_dtype = FERRY_F16;
        shape.swiglu = shape.spans_apart = swiglu;
        shape.bias = !swiglu;
        expect_right(shape);
      }
    }
  }
}

TEST_F(MfmaFp8, StepsAroundTheEndsOfTablesOfScales) {
  for (const GemmKernel& kernel : kernels_here()) {
    if (kernel.fp8[kScaledAlongK].flops == 0) continue;
    for (const int steps : {1, 2, kTableSteps, kTableSteps + 1, 3 * kTableSteps + 2}) {
      Fp8Case shape = of(steps > 2 * kTableSteps ? kernel.tile_m - 5 : 2, {kernel.tile_n - 100},
                         steps * 128, kBlocks, kBlocks);
      shape.tile_m = kernel.tile_m;
      shape.tile_n = kernel.tile_n;
      shape.spans_apart = steps % 2 == 0;
      expect_right(shape);
    }
  }
}

TEST_F(MfmaFp8, NeighbouringTilesStartAtOtherSteps) {
  for (const Scaling scaling : {kRows, kBlocks}) expect_right(of(2, {136}, 4096, scaling, scaling));
}

TEST_F(MfmaFp8, UnalignedOperandsGiveTheSameBits) {
  for (const Scaling scaling : {kRows, kBlocks}) {
    for (const bool swiglu : {false, true}) {
      Fp8Case shape = of(70, std::vector(swiglu ? 2 : 1, 133), 397, scaling, scaling);
      shape.swiglu = swiglu;
      const std::vector<uint16_t> aligned = expect_right(shape);
      (swiglu ? shape.tail_b : shape.tail_a) = 3;
      EXPECT_EQ(expect_right(shape), aligned);
    }
  }
}

TEST_F(MfmaFp8, OwnersMayEndAnywhere) {
  for (const Scaling b : {kRows, kBlocks}) {
    Fp8Case shape = of(9, {136}, 1000, kOwners, b);
    shape.edges = {0, 0, 5, 7, 7, 400, 512, 656, 1000, 1000};
    expect_right(shape);
  }
}

TEST_F(MfmaFp8, EachOfSeveralBsHasItsOwnScales) {
  for (const Scaling scaling : {kTensor, kRows, kBlocks}) {
    Fp8Case shape = of(5, {136, 7, 260}, 256, scaling, scaling);
    shape.bias = true;
    expect_right(shape);
  }
}

TEST_F(MfmaFp8, SplitsTilesAlongK) {
  for (const GemmKernel& kernel : kernels_here()) {
    if (kernel.fp8[kScaledAlongK].flops == 0) continue;
    for (const Scaling a : {kRows, kBlocks, kOwners}) {
      Fp8Case shape = of(kernel.tile_m - 1, {kernel.tile_n + 8}, 600, a, a == kBlocks ? a : kRows);
      shape.tile_m = kernel.tile_m;
      shape.tile_n = kernel.tile_n;
      shape.edges = {0, 200, 600};
      Fp8Problem problem(shape);
      problem.args.workers = 6;
      problem.args.schedule.k_parts = 3;
      problem.run();
      EXPECT_TRUE(problem.verdict()) << kernel.tile_m << " x " << kernel.tile_n;
    }
  }
}

TEST_F(MfmaFp8, NanAndZeroScalesStayInTheirRowsAndColumns) {
  for (const Scaling scaling : {kRows, kBlocks}) {
    const Fp8Problem problem(of(8, {264}, 384, scaling, scaling));
    problem.a.scale(1, 130) = NAN;
    problem.a.scale(2, 130) = 0;
    problem.a.scale(3, 0) = 1e30F;
    problem.a.at(4, 383) = problem.a.format().nan;
    problem.bs[0].scale(130, 383) = NAN;
    problem.run();
    EXPECT_TRUE(problem.verdict());
  }
}

// Rows 0 to 4 come in two slices along K, and then the others, whose scales share their cache
// lines. Until then each is NaN.
TEST_F(MfmaFp8, ReadsScalesOnlyOnceTheyHaveArrived) {
  for (const Scaling scaling : {kRows, kBlocks}) {
    Fp8Case shape = of(9, {24}, 512, scaling, scaling);
    shape.spans_apart = true;
    Fp8Problem problem(shape);
    const Fp8Problem source(shape);
    const Mapped<TraceLog> log;
    GemmArgs& args = problem.args;
    args.gathered = args.input;
    args.log = log.device();
    args.workers = 1;
    Schedule& schedule = args.schedule;
    schedule.input_end = 0;
    schedule.strips[0] = {0, 5};
    schedule.strips[schedule.strip_count++] = {5, 9};

    struct Delivery {
      Arrival chunk;
      int k_end;
      uint32_t events_before;  // tiles and waits that the worker finishes without this chunk
    };
    const Delivery deliveries[] = {{{0, 5, 0}, 256, 0}, {{0, 5, 256}, 512, 1}, {{5, 9, 0}, 512, 3}};
    const auto fill = [&](const Delivery& each, bool arrives) {
      for (int row = each.chunk.row_begin; row < each.chunk.row_end; ++row) {
        for (int k = each.chunk.k_begin; k < each.k_end; ++k) {
          problem.a.at(row, k) = arrives ? source.a.at(row, k) : problem.a.format().nan;
          problem.a.scale(row, k) = arrives ? source.a.scale(row, k) : NAN;
        }
      }
    };
    for (const Delivery& each : deliveries) {
      schedule.chunks[schedule.chunk_count++] = each.chunk;
      fill(each, false);
    }

    start(args);
    for (int c = 0; c < schedule.chunk_count; ++c) {
      for (int ms = 0; ms < 60'000; ++ms) {
        if (load_relaxed(&problem.control->traced) >= deliveries[c].events_before) break;
        std::this_thread::sleep_for(1ms);
      }
      std::this_thread::sleep_for(200ms);
      fill(deliveries[c], true);
      store_relaxed(&problem.control->signals[c], kRaised);
    }
    require(hipDeviceSynchronize());
    EXPECT_TRUE(problem.verdict());
  }
}

TEST_F(MfmaFp8, RefusesATileWithNoSuchLoop) {
  Fp8Case shape = of(1, {1}, 1, kBlocks, kBlocks);
  shape.tile_m = shape.tile_n = 256;
  EXPECT_EQ(launch_gemm(Fp8Problem(shape).args, device_here(), nullptr), hipErrorInvalidValue);
}

}  // namespace
}  // namespace ferry::rocm
