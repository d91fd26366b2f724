// Cuts a rank's product into calls of the vendor's GEMM. Each call has whole rows and all of K, so
// every element is rounded once. A call is given as the rectangle that it covers of the matrix that
// moves, and the calls come in the order in which they run.
//
// Chunks follow from the calls, so the calls depend only on what all ranks agree on.
#pragma once

#include <span>

#include "runtime/plan/cut/chunk.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

// For an A that arrives. The shard of rank + d comes on queue (d - 1) % queues. With A sharded
// along K, ranks that multiply the same rows get the same calls.
std::vector<Rect> calls_on_arrival(const GemmProblem& problem, const Rates& rates,
                                   std::span<const Rect> shards, int rank, int queues);

// The same for chunks that are already cut, and have whole rows.
std::vector<Rect> calls_on_chunks(const GemmProblem& problem, const Rates& rates, const Rect& own,
                                  std::span<const Chunk> chunks, int rank);

// What each call needs from each peer. With `share_signals`, only a call's last chunk has a signal.
std::vector<Chunk> chunks_of_calls(std::span<const Rect> calls, std::span<const Rect> shards,
                                   int rank, bool share_signals);

// For a product that is sent. `parts[r]` goes to rank r; `by_rows`, no two share a row.
std::vector<Rect> calls_before_sending(const GemmProblem& problem, const Rates& rates,
                                       std::span<const Rect> parts, int rank, bool by_rows);

// The call of a rank for these rows, from its area of A to a pair's columns in its area of C.
VendorCall vendor_call(const GemmProblem& problem, const Rates& rates, const Place& a,
                       const Place& c, const Rect& rows, int pair = 0);

}  // namespace ferry
