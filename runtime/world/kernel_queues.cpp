#include "runtime/world/kernel_queues.hpp"

#include <array>

namespace ferry {

KernelQueues::KernelQueues(Bootstrap& bootstrap, const Roster& roster, Device& device,
                           const Heap& heap, const PeerQueues& peer_queues) {
  const auto served =
      lesser(static_cast<int>(peer_queues.queues().size()), peer_queues.hardware(1).rates.queues);
  std::vector<const KernelQueue*> kernel_queues;
  for (int index = 0; index < greater(served, 1); ++index) {
    queues_.push_back(
        peer_queues.create_queue(served > 0 ? peer_queues.queue(index).peer() : roster.rank));
    kernel_queues.push_back(device.open_kernel_queue(*queues_.back()));
  }
  std::array<const KernelQueue*, kMaxRanks> by_peer{};
  for (const int peer : roster.local_ranks())
    by_peer[peer] = kernel_queues[peer_queues.queue_number(peer) % kernel_queues.size()];
  device.upload(&heap.control(roster.rank)->kernel_queues, &by_peer, sizeof by_peer);
  // So that no rank's kernels spin on a device where another is still setting up.
  bootstrap.barrier();
}

}  // namespace ferry
