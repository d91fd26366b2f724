// AG-GEMMs with several pairs, SwiGLU and FP8, planned for the GPUs' own kernels. A launcher
// refuses what its kernel lacks, which the host's never does.
#include <gtest/gtest.h>

#include <random>

#include "kernels/rocm/gemm/estimates.hpp"
#include "runtime/plan/check/checker.hpp"
#include "tests/runtime/plan/plans.hpp"

namespace ferry {
namespace {

class RandomProducts {
 public:
  explicit RandomProducts(uint64_t seed) : random_(seed) {}

  GemmProblem problem() {
    const ferry_gemm_operation operation = below(3) == 0 ? FERRY_AG_GEMM_K : FERRY_AG_GEMM;
    const std::vector<Tuning> ways = ways_of(operation);
    const Tuning tuning = below(2) == 0 ? Tuning{} : ways[below(std::ssize(ways))];
    const int ranks = 1 + below(8), m = 1 + below(8 << below(12)), n = 1 + below(64 << below(9));
    GemmProblem problem = even_problem(ranks, m, n, 1 + below(64 << below(9)), tuning, operation);
    if (below(2) == 0) problem = in_fp8(problem, below(18));
    problem.fast_accumulation = problem.is_scaled() && below(2) == 0;

    std::array<ferry_gemm_pair, kMaxPairs - 1> more{};
    const int unit = problem.b_scaling == FERRY_SCALING_BLOCKS ? kScaleBlock * ranks : 1;
    for (ferry_gemm_pair& pair : more) pair.n = round_up(below(4 << below(11)), unit);
    const int count = below(kMaxPairs);
    read_products({.more_pairs = more.data(),
                   .more_pair_count = count,
                   .activation = count == 0 ? FERRY_ACTIVATION_SWIGLU : FERRY_ACTIVATION_NONE},
                  problem);
    problem.in_heap = below(2) == 0;
    return problem;
  }

  Hardware hardware(int ranks) {
    const int queues = 1 + below(greater(ranks - 1, 1)), family = below(4);
    const auto amd = rocm::estimated_kernels(family == 0 ? "gfx942" : "gfx950");
    Hardware hardware =
        family < 2 ? hardware_with({amd.begin(), amd.end()}, queues, 256) : hopper(queues);
    hardware.rates.on_cpu = false;
    hardware.rates.link_bytes_per_second = below(2) == 0 ? 25e9 : 350e9;
    hardware.rates.measured = hardware.gemms.searches_details = below(4) == 0;
    return hardware;
  }

  // As another rank has it, with what only that rank knows.
  GemmProblem seen_by_a_peer(GemmProblem problem) {
    problem.rank = below(problem.ranks);
    problem.in_place = below(2) == 0 ? InPlace::kNever : problem.in_place;
    problem.hands_over_a = problem.gathered_suits = below(2) == 0;
    problem.scales_suit = problem.a_scaling != FERRY_SCALING_TENSOR && !problem.scales_suit;
    return problem;
  }

 private:
  int below(int64_t limit) { return static_cast<int>(random_() % limit); }

  std::mt19937_64 random_;
};

void expect_launchable(const GemmProblem& problem, const Hardware& hardware, const Plan& plan) {
  const Schedule& schedule = schedule_of(plan.ranks[problem.rank]);
  if (tile_count(schedule) == 0) return;
  const auto kernel = std::ranges::find_if(hardware.kernels, [&](const GemmKernel& each) {
    return each.tile_m == schedule.tile_m && each.tile_n == schedule.tile_n;
  });
  ASSERT_NE(kernel, hardware.kernels.end());
  const GemmKernel::Fp8& fp8 = kernel->fp8[problem.fp8_loop()];
  EXPECT_TRUE(!problem.is_scaled() || fp8.flops > 0);
  EXPECT_TRUE(!problem.swiglu || (problem.is_scaled() ? fp8.has_swiglu : kernel->has_swiglu));
  for (const Arrival& chunk : std::span(schedule.chunks, schedule.chunk_count)) {
    EXPECT_EQ(chunk.k_begin % slice_alignment(problem.a_dtype), 0);
  }
}

// What ranks compare in the handshake, and where they write each other's workspace.
auto shared_part_of(const Plan& plan, int rank) {
  std::vector<std::tuple<int, int64_t>> places;
  for (const Area& area : plan.areas[rank]) {
    if (area.space == Space::kWorkspace) places.emplace_back(area.tensor, area.offset);
  }
  return std::tuple(plan.mover, plan.issuer, plan.direction, plan.route, plan.gemm,
                    schedule_of(plan.ranks[rank]).chunk_count, places);
}

TEST(ProductPlans, RandomOnesSuitTheGpusKernelsAndEveryRank) {
  for (uint64_t seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomProducts random(seed);
    const GemmProblem problem = random.problem(), peers = random.seen_by_a_peer(problem);
    const Hardware hardware = random.hardware(problem.ranks);
    const Plan plan = plan_gemm(problem, hardware), peers_plan = plan_gemm(peers, hardware);
    EXPECT_EQ(find_flaw(plan), std::nullopt);
    EXPECT_EQ(find_flaw(peers_plan), std::nullopt);
    EXPECT_LE(plan.workspace_bytes(), gemm_workspace(problem));
    expect_launchable(problem, hardware, plan);
    expect_launchable(peers, hardware, peers_plan);
    EXPECT_EQ(shared_part_of(plan, peers.rank), shared_part_of(peers_plan, peers.rank));
  }
}

}  // namespace
}  // namespace ferry
