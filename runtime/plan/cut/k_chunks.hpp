// Cuts an A that is sharded along K into chunks: blocks of rows, each in one piece for each owner.
// Sender and receiver both compute the cut, so it depends only on what all ranks agree on.
#pragma once

#include <span>
#include <vector>

#include "runtime/plan/cut/chunk.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

// In order of arrival, and at most kMaxChunks.
std::vector<Chunk> cut_k_chunks(const GemmProblem& problem, const Rates& rates,
                                std::span<const Rect> shards, int receiver,
                                const Delivery& delivery);

}  // namespace ferry
