// Problems and hardware for the planner's tests.
#pragma once

#include "runtime/plan/ag_gemm.hpp"

namespace ferry {

inline Hardware hardware_with(std::vector<GemmKernel> kernels, int queues = 1, int units = 132) {
  return {make_rates(queues, 50e9, 4e-6, kernels, units), false, std::move(kernels), units};
}

inline Hardware hopper_like(int queues = 1) {
  return hardware_with({{128, 256, 1, 6e12, 128}}, queues);
}

inline AgGemmProblem even_problem(int ranks, int m, int n, int k, const Tuning& tuning = {}) {
  return {split_counts(m, ranks, nullptr, "m"), split_counts(n, ranks, nullptr, "n"), k, tuning};
}

}  // namespace ferry
