// Keeps a world's calls in the order in which the host enqueued them or launched their graphs,
// whatever their streams.
//
// Each eager call waits for one event, and records it again. A graph does the same through two
// nodes: a wait before its first call, and a record after its last. That node hangs off the chain,
// and moves on with each call that is captured, so nothing stands between two calls of a graph.
// The caller makes the context current.
#pragma once

#include <vector>

#include "engines/cuda/handles.hpp"

namespace ferry::cuda {

class CallOrder {
 public:
  explicit CallOrder(CUcontext context);

  // `capture` is the stream's capture_id().
  void begin(cudaStream_t stream, unsigned long long capture);
  void end(cudaStream_t stream, unsigned long long capture);
  // Blocks until the calls and graphs that have been enqueued so far have ended.
  void synchronize() const;

 private:
  void move_record_node(cudaStream_t stream);

  OwnedEvent last_call_;
  // Of the latest captured call:
  OwnedEvent last_captured_;
  unsigned long long capture_ = 0;
  cudaStream_t stream_ = nullptr;
  cudaGraphNode_t record_node_ = nullptr;
  std::vector<cudaGraphNode_t> ends_;  // what that node depends on
};

}  // namespace ferry::cuda
