// What the ways of cutting A into chunks have in common.
#pragma once

#include "kernels/common/matrix_view.hpp"
#include "runtime/plan/rect.hpp"

namespace ferry {

inline constexpr int32_t kRowGranule = 128;  // the height of most tiles

// In elements. Engines are slow on narrower rows.
constexpr int32_t narrowest_slice(ferry_dtype dtype) { return 2048 / element_bytes(dtype); }

// One rectangle of a chunk. Those that share a signal follow each other.
struct Chunk {
  Rect rect;
  int owner;
  double arrival;  // estimated, in seconds
  bool shares_next_signal = false;
};

// How the shards of A reach a receiver.
struct Delivery {
  int queues;     // they run side by side; a push of rank + d, for d from 1, takes (d - 1) % queues
  bool pulled;    // the receiver fetches them, in the order in which its tiles need them
  bool in_order;  // a signal proves all earlier copies of its queue
  bool ring;      // each rank forwards them, one whole shard after another

  // Whether one signal can prove rectangles of several shards.
  bool shares_signals() const { return pulled && in_order && queues == 1; }
};

}  // namespace ferry
