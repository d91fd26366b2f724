#include "runtime/plan/operations.hpp"

#include <algorithm>
#include <array>

#include "base/in_range.hpp"

namespace ferry {

extern const GemmPlanner kAgGemm, kAgGemmK, kGemmAg, kGemmRs, kGemmAr, kGemmA2a, kA2aGemm;

namespace {

constexpr ferry_dimension kAll = FERRY_DIMENSION_NONE, kM = FERRY_DIMENSION_M,
                          kN = FERRY_DIMENSION_N, kK = FERRY_DIMENSION_K;

constexpr std::array kOperations = std::to_array<GemmOperation>({
    {"ag-gemm", kM, kN, kN, Moves::kA, kAgGemm,
     "Gather the rows of A, and multiply by each rank's B"},
    {"ag-gemm-k", kK, kAll, kAll, Moves::kA, kAgGemmK,
     "Gather the columns of A, and multiply by B"},
    {"gemm-ag", kM, kAll, kAll, Moves::kC, kGemmAg, "Multiply each rank's rows of A, and gather C"},
    {"gemm-rs", kK, kK, kM, Moves::kC, kGemmRs,
     "Multiply each rank's part of K, and scatter the sum"},
    {"gemm-ar", kK, kK, kAll, Moves::kC, kGemmAr,
     "Multiply each rank's part of K, and sum on every rank"},
    {"gemm-a2a", kM, kAll, kN, Moves::kC, kGemmA2a,
     "Multiply each rank's rows of A, and give each rank its columns of C"},
    {"a2a-gemm", kK, kAll, kM, Moves::kA, kA2aGemm,
     "Give each rank its rows of every rank's columns of A, and multiply by B"},
});

constexpr auto kOperationNames = [] {
  std::array<const char*, kOperations.size()> names{};
  std::ranges::transform(kOperations, names.begin(), &GemmOperation::name);
  return names;
}();

}  // namespace

std::span<const GemmOperation> gemm_operations() { return kOperations; }
std::span<const char* const> gemm_operation_names() { return kOperationNames; }

ferry_gemm_operation checked_operation(int64_t value) {
  return in_range<ferry_gemm_operation>(value, 0, std::ssize(kOperations) - 1, "operation");
}

}  // namespace ferry
