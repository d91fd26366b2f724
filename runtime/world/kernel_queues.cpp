#include "runtime/world/kernel_queues.hpp"

#include <array>

namespace ferry {

Ports::Ports(Hub& hub, const Roster& roster, Device& device, const Heap& heap,
             const Routes& routes) {
  const auto routed =
      lesser(static_cast<int>(routes.queues().size()), routes.hardware(1).rates.queues);
  std::vector<const Port*> ports;
  for (int index = 0; index < greater(routed, 1); ++index) {
    queues_.push_back(routes.create_queue(routed > 0 ? routes.queue(index).peer() : roster.rank));
    ports.push_back(device.open_port(*queues_.back()));
  }
  std::array<const Port*, kMaxRanks> by_peer{};
  for (const int peer : roster.local_ranks())
    by_peer[peer] = ports[routes.route_to(peer) % ports.size()];
  device.copy_bytes(&heap.control(roster.rank)->ports, &by_peer, sizeof by_peer,
                    device.own_stream());
  device.synchronize(device.own_stream());
  hub.barrier();  // so that no rank's kernels spin on a device where another is still setting up
}

}  // namespace ferry
