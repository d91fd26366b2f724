// The plain collectives, through ferry_collective(). Row r of the problem's A is rank r's input.
#pragma once

#include "tools/ferry/job/operation.hpp"

namespace ferry::cli {

std::unique_ptr<Operation> create_collective(Rank& rank, const Problem& problem);

}  // namespace ferry::cli
