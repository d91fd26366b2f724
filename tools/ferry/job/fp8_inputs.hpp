// The FP8 operands of a run: their types and scales, as the options and the files decide them.
#pragma once

#include "tools/ferry/job/problem.hpp"

namespace ferry::cli {

// Once the sizes are settled. A file that holds FP8 makes the run one of FP8.
void settle_fp8(const RunOptions& options, Problem& problem);

// With passive peers, the Bs have only these `n` rows.
void load_fp8_operands(Problem& problem, int64_t n, uint64_t seed);

}  // namespace ferry::cli
