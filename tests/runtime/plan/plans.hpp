// Problems and hardware for the planner's tests.
#pragma once

#include <algorithm>

#include "runtime/plan/cost/gpu_figures.hpp"
#include "runtime/plan/gemm_planner.hpp"

namespace ferry {

inline constexpr int64_t kElementBytes = 2;

inline Hardware hardware_with(std::vector<GemmKernel> kernels, int queues = 1, int units = 132) {
  // Made-up kernels have every FP8 loop, at twice the speed.
  if (kernels.front().fp8[kFullSums].flops == 0) {
    for (GemmKernel& kernel : kernels)
      std::ranges::fill(kernel.fp8, GemmKernel::Fp8{2 * kernel.flops});
  }
  Hardware hardware{make_rates(queues, 50e9, 4e-6, kernels, units), false, kernels, units};
  hardware.gemms.kernels = std::move(kernels);
  hardware.rates.on_cpu = true;  // so that engines move the data, unless a test says otherwise
  return hardware;
}

inline Hardware hopper_like(int queues = 1) {
  return hardware_with({{128, 256, 1, 6e12, 128}}, queues);
}

// With the real kernels, which split K and mix rows.
inline Hardware hopper(int queues = 1, int units = 132) {
  return hardware_with(default_figures().kernels, queues, units);
}

inline GemmProblem even_problem(int ranks, int m, int n, int k, const Tuning& tuning = {},
                                ferry_gemm_operation operation = FERRY_AG_GEMM) {
  GemmProblem problem = read_shape({.operation = operation, .m = m, .n = n, .k = k}, ranks);
  problem.tuning = tuning;
  return problem;
}

// The same with FP8 operands. Splits move to the ends of blocks of scales, and what FP8 cannot have
// gives way. `variant` picks the scalings, and whether queues can copy the caller's scales.
inline GemmProblem in_fp8(GemmProblem problem, uint64_t variant) {
  problem.a_dtype = problem.b_dtype = FERRY_E4M3FN;
  problem.a_scaling = static_cast<ferry_scaling>(variant % 3);
  problem.scales_suit = variant / 3 % 2 == 1 && problem.a_scaling != FERRY_SCALING_TENSOR;
  problem.b_scaling = static_cast<ferry_scaling>(variant / 6 % 3);
  Tuning& tuning = problem.tuning;
  if (problem.moves_a() && tuning.mover == FERRY_MOVER_LOAD) tuning.mover = FERRY_MOVER_CU;
  if (tuning.gemm == FERRY_MULTIPLIER_VENDOR && problem.a_span() == ScaleSpan::kOwner) {
    problem.a_scaling = FERRY_SCALING_BLOCKS;
  }
  const auto align = [](Dimension& dimension) {
    int32_t edge = 0, aligned = 0;
    for (int32_t& count : dimension.counts) {
      edge += count;
      count = std::min(round_up(edge, kScaleBlock), dimension.size) - aligned;
      aligned += count;
    }
  };
  const bool b_in_blocks = problem.b_scaling == FERRY_SCALING_BLOCKS;
  if (problem.a_scaling == FERRY_SCALING_BLOCKS || (b_in_blocks && problem.sums()))
    align(problem.k);
  if (b_in_blocks && problem.op().b == FERRY_DIMENSION_N) align(problem.n);
  return problem;
}

// An empty one if the rank has no tiles.
inline const Schedule& schedule_of(const RankPlan& part) {
  static constexpr Schedule kNone{};
  const TiledGemm* gemm = part.tiled_gemm();
  return gemm != nullptr ? *gemm->schedule : kNone;
}

template <typename Kind>
int index_of(const RankPlan& part) {
  const auto is_kind = [](const StreamStep& step) { return std::holds_alternative<Kind>(step); };
  return static_cast<int>(std::ranges::find_if(part.stream, is_kind) - part.stream.begin());
}

// Each mover with each issuer, direction, route and form that the operation has.
inline std::vector<Tuning> ways_of(ferry_gemm_operation operation) {
  std::vector<Tuning> ways{{.mover = FERRY_MOVER_ENGINE},
                           {.issuer = FERRY_ISSUER_KERNEL},
                           {.mover = FERRY_MOVER_CU},
                           {.mover = FERRY_MOVER_LOAD}};
  if (operation == FERRY_GEMM_A2A) ways.pop_back();
  const GemmOperation& row = gemm_operations()[operation];
  if (row.moves_a()) {
    ways.insert(ways.end(), {{.direction = FERRY_DIRECTION_PULL},
                             {.direction = FERRY_DIRECTION_PULL, .issuer = FERRY_ISSUER_KERNEL},
                             {.direction = FERRY_DIRECTION_PUSH, .mover = FERRY_MOVER_CU}});
  }
  if (row.gathers_a()) {
    ways.insert(ways.end(), {{.route = FERRY_ROUTE_RING},
                             {.route = FERRY_ROUTE_RING, .mover = FERRY_MOVER_CU}});
  }
  for (size_t i = 0; i < 4 && operation == FERRY_GEMM_AR; ++i) {
    ways.push_back(ways[i]);
    ways[i].form = FERRY_FORM_ONE_STAGE;
    ways.back().form = FERRY_FORM_TWO_STAGE;
  }
  return ways;
}

inline constexpr std::array kGemmOperations{FERRY_AG_GEMM, FERRY_AG_GEMM_K, FERRY_GEMM_AG,
                                            FERRY_GEMM_RS, FERRY_GEMM_AR,   FERRY_GEMM_A2A,
                                            FERRY_A2A_GEMM};

}  // namespace ferry
