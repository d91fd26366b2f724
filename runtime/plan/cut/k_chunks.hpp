// Cuts an A that is sharded along K into chunks: blocks of rows, each in one slab for each owner.
// Sender and receiver both compute the cut, so it depends only on what all ranks agree on.
#pragma once

#include "runtime/plan/cut/row_chunks.hpp"

namespace ferry {

// How slabs reach the receiver.
struct Delivery {
  int queues;
  // It fetches them in the order in which its tiles need them. Else the slab of rank + d comes on
  // queue (d - 1) % queues, as in a RowDelivery.
  bool pulled;
  bool in_order;  // a signal proves all earlier copies of its queue
};

// In order of arrival, and at most kMaxChunks. Every receiver gets the same blocks.
std::vector<Chunk> cut_k_chunks(const GemmProblem& problem, const Rates& rates,
                             std::span<const Rect> shards, int receiver, const Delivery& delivery);

}  // namespace ferry
