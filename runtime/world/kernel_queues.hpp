// The queues that this rank's kernels feed (ferry/detail/kernel_queue.hpp). There is one beside
// each queue of PeerQueues, placed alike and serving the same peers; the rank is its own peer too.
#pragma once

#include <memory>
#include <vector>

#include "runtime/world/peer_queues.hpp"

namespace ferry {

class KernelQueues {
 public:
  // Collective. On return Control::kernel_queues is filled.
  KernelQueues(Bootstrap& bootstrap, const Roster& roster, Device& device, const Heap& heap,
               const PeerQueues& peer_queues);

  int count() const { return static_cast<int>(queues_.size()); }
  const std::vector<std::unique_ptr<Queue>>& queues() const { return queues_; }

 private:
  std::vector<std::unique_ptr<Queue>> queues_;
};

}  // namespace ferry
