// The hardware as one fused GEMM finds it: the kernels that have its types and its epilogue, and
// the speeds at which they and the vendor's GEMM then run.
#pragma once

#include <optional>
#include <span>

#include "runtime/plan/problem.hpp"

namespace ferry {

// Nothing, if that is the hardware as it is. Refuses, by name, an FP8 type that a device lacks.
std::optional<Hardware> hardware_for_operands(const GemmProblem& problem, const Hardware& hardware);

// Those that have this loop, with its figures in place of those for 16 bits.
std::vector<GemmKernel> fp8_kernels(std::span<const GemmKernel> kernels, Fp8Loop loop);

}  // namespace ferry
