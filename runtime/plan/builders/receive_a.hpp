// Plans a GEMM whose A arrives: each rank receives, from their owners, the parts of A that its
// block of C needs, and its tiles start as their chunks land.
#pragma once

#include <functional>
#include <span>

#include "runtime/plan/cut/chunk.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

// Cuts what a receiver gets into chunks, in order of arrival. shards[r] is the part that rank r
// has. Sender and receiver both ask, so the answer may depend only on what all ranks agree on.
using CutIntoChunks = std::function<std::vector<Chunk>(std::span<const Rect> shards, int receiver,
                                                       const Delivery& delivery)>;

// Fills in all areas and steps. The cut is not asked for where the chunks follow from something
// else: the vendor's calls, or the network.
void receive_and_multiply(const GemmProblem& problem, const Hardware& hardware, Plan& plan,
                          const CutIntoChunks& cut);

// The workspace that this takes, with any tuning.
int64_t workspace_to_receive(const GemmProblem& problem);

}  // namespace ferry
