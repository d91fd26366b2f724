// The fused operations, through ferry_gemm().
#pragma once

#include "tools/ferry/job/operation.hpp"

namespace ferry::cli {

std::unique_ptr<Operation> create_gemm(Rank& rank, const Problem& problem);

}  // namespace ferry::cli
