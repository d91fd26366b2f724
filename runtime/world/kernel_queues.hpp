// The queues that this rank's kernels feed (ferry/detail/kernel_queue.hpp). There is one beside each queue
// of Routes, placed alike and serving the same peers; the rank itself counts as a peer.
#pragma once

#include <memory>
#include <vector>

#include "runtime/world/peer_queues.hpp"

namespace ferry {

class Ports {
 public:
  // Collective. On return Control::ports is filled.
  Ports(Hub& hub, const Roster& roster, Device& device, const Heap& heap, const Routes& routes);

  int count() const { return static_cast<int>(queues_.size()); }
  const std::vector<std::unique_ptr<Queue>>& queues() const { return queues_; }

 private:
  std::vector<std::unique_ptr<Queue>> queues_;
};

}  // namespace ferry
