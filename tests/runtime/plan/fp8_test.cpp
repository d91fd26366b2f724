// What FP8 operands change in a plan: its copies, its memory, its speed and its choice of GEMM.
#include <gtest/gtest.h>

#include "base/error.hpp"
#include "runtime/plan/cost/cost_model.hpp"
#include "tests/runtime/plan/plans.hpp"

namespace ferry {
namespace {

constexpr std::array kOperationsThatMoveA{FERRY_AG_GEMM, FERRY_AG_GEMM_K, FERRY_A2A_GEMM};
constexpr int kTensorScales = 0, kSuitedRowScales = 4, kBlockScales = 2;  // variants of in_fp8()

// A library that has row scales alone.
class RowScaledVendor final : public VendorGemm {
 public:
  std::string name() const override { return "a library"; }
  bool competes() const override { return true; }
  bool has(const ScaledKind& kind) const override { return kind.a_scaling == FERRY_SCALING_ROWS; }
  void multiply(const Multiplication& /*call*/, ferry_stream /*stream*/) override {}
};

std::string refusal_of(const GemmProblem& problem, const Hardware& hardware) {
  try {
    plan_gemm(problem, hardware);
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

TEST(Fp8Plans, EachPeersScalesTakeOneCopyAndNoSignal) {
  constexpr int kPeers = 7;
  for (const ferry_gemm_operation operation : kOperationsThatMoveA) {
    for (Tuning way : ways_of(operation)) {
      way.chunk_bytes = 64 << 10;
      for (int variant = 0; variant < 6; ++variant) {
        const Plan plan = plan_gemm(
            in_fp8(even_problem(kPeers + 1, 4096, 1024, 2048, way, operation), variant), hopper());
        const RankPlan& part = plan.ranks.front();
        int scales = 0, chunks = 0;
        for (const QueuePlan& queue : part.queues) {
          for (size_t at = 0; at < queue.steps.size(); ++at) {
            const auto* copy = std::get_if<CopyStep>(&queue.steps[at]);
            if (copy == nullptr) continue;
            ++(plan.copies_scales(*copy) ? scales : chunks);
            EXPECT_TRUE(!plan.copies_scales(*copy) ||
                        std::holds_alternative<CopyStep>(queue.steps.at(at + 1)));
          }
        }
        EXPECT_EQ(scales, kPeers);
        EXPECT_GT(chunks, kPeers);
      }
    }
  }
}

// A launch before the handshake would hold up the transfer.
TEST(Fp8Plans, ScalesThatSuitArePushedFromWhereTheyAre) {
  const auto steps_before_handshake = [](int variant) {
    const Plan plan = plan_gemm(in_fp8(even_problem(4, 4096, 4096, 4096), variant), hopper());
    EXPECT_TRUE(plan.ranks.front().starts_early());
    return index_of<MeetStep>(plan.ranks.front());
  };
  EXPECT_EQ(steps_before_handshake(kSuitedRowScales), 0);
  EXPECT_EQ(steps_before_handshake(kTensorScales), 1);
}

TEST(Fp8Plans, NeedNoMoreWorkspaceThan16Bits) {
  for (const ferry_gemm_operation operation : kGemmOperations) {
    for (const int ranks : {1, 2, 3, 8, 16}) {
      for (const int m : {4, 33, 4096}) {
        for (int k = 8 * ranks * ranks; k < 20000; k += 1 + k / 37) {
          for (int variant = 0; variant < 3; ++variant) {
            const GemmProblem narrow =
                in_fp8(even_problem(ranks, m, 512, k, {}, operation), variant);
            GemmProblem wide = narrow;
            wide.a_dtype = FERRY_BF16;
            ASSERT_LE(gemm_workspace(narrow), gemm_workspace(wide))
                << name_of(operation) << ' ' << ranks << ' ' << m << ' ' << k << ' ' << variant;
          }
        }
      }
    }
  }
}

TEST(Fp8Plans, TheWorkspaceServesEverySmallerCall) {
  for (const ferry_gemm_operation operation : kOperationsThatMoveA) {
    for (const int variant : {kTensorScales, kBlockScales}) {
      const auto bytes = [&](int m, int k) {
        GemmProblem problem = even_problem(4, m, 64, k, {}, operation);
        problem.a_dtype = FERRY_E5M2;
        problem.a_scaling = static_cast<ferry_scaling>(variant);
        return gemm_workspace(problem);
      };
      for (int size = 1; size < 1100; ++size) {
        ASSERT_LE(bytes(50, size), bytes(50, size + 1));
        ASSERT_LE(bytes(size, 50), bytes(size + 1, 50));
      }
    }
  }
}

// Behind a slow link the bytes decide, behind a fast one the arithmetic, and for few rows reading
// B.
TEST(Fp8Plans, AreExpectedToTakeAboutHalfAsLong) {
  for (const auto& [link, m] : {std::pair{20e9, 8192}, {900e9, 8192}, {900e9, 16}}) {
    GemmKernel kernel{m > 16 ? 128 : 16, 256, 1, 6e12};
    kernel.bytes_per_second = 10e9;
    Hardware hardware = hardware_with({kernel});
    hardware.rates.link_bytes_per_second = link;
    for (const ferry_multiplier gemm : {FERRY_MULTIPLIER_FERRY, FERRY_MULTIPLIER_VENDOR}) {
      const GemmProblem wide =
          even_problem(2, m, link < 100e9 ? 512 : 131072, 8192, {.gemm = gemm});
      const auto seconds = [&](const GemmProblem& problem) {
        return expected_seconds(plan_gemm(problem, hardware), {hardware.rates});
      };
      EXPECT_NEAR(seconds(in_fp8(wide, kSuitedRowScales)) / seconds(wide), 0.54, 0.06)
          << link << ' ' << m << ' ' << gemm;
    }
  }
}

TEST(Fp8Plans, TakeOnlyTilesThatHaveTheLoop) {
  Hardware hardware = hardware_with({{128, 256, 1, 6e12}, {128, 128, 1, 5e12}});
  hardware.kernels.front().fp8[kScaledAlongK].flops = 0;
  const GemmProblem problem = even_problem(2, 16384, 16384, 4096);
  EXPECT_EQ(plan_gemm(in_fp8(problem, kSuitedRowScales), hardware).kernel.tile_n, 256);
  EXPECT_EQ(plan_gemm(in_fp8(problem, kBlockScales), hardware).kernel.tile_n, 128);
}

TEST(Fp8Plans, UseWhatEveryRankHas) {
  Hardware hardware = hopper_like();
  hardware.rates.measured = hardware.gemms.vendor_competes = true;
  const RowScaledVendor vendor;
  hardware.gemms.fp8 = {kEveryFp8, hardware.kernels, &vendor};
  const auto compares_vendor = [&](int k, int variant) {
    std::vector<RatedMethod> rated;
    plan_gemm(in_fp8(even_problem(2, 4096, 4096, k), variant), hardware, &rated);
    return std::ranges::count(rated, FERRY_MULTIPLIER_VENDOR,
                              [](const RatedMethod& each) { return each.method.gemm; }) > 0;
  };
  EXPECT_TRUE(compares_vendor(4096, kSuitedRowScales));
  EXPECT_FALSE(compares_vendor(4100, kSuitedRowScales));
  EXPECT_FALSE(compares_vendor(4096, kBlockScales));

  // A rank with one type, and no kernel for it.
  hardware.gemms.fp8.keep_only({std::array{FERRY_E4M3FN}, {}, &vendor});
  GemmProblem problem = in_fp8(even_problem(2, 64, 64, 128), kSuitedRowScales);
  EXPECT_TRUE(plan_gemm(problem, hardware).by_vendor());
  EXPECT_EQ(
      refusal_of(in_fp8(problem, kBlockScales), hardware),
      "Ferry has no FP8 kernel of this kind for a device of this world, and the vendor's GEMM "
      "is unavailable: it does not multiply e4m3fn scaled by blocks and e4m3fn scaled by "
      "tensor into bf16");
  problem.a_dtype = problem.b_dtype = FERRY_E4M3FNUZ;
  EXPECT_EQ(
      refusal_of(problem, hardware),
      "a_dtype is e4m3fnuz, which a device of this world does not multiply; there are: e4m3fn");
}

}  // namespace
}  // namespace ferry
