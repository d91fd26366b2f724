// Writes the queues that kernels drive as a MoveTable, on the host.
#pragma once

#include <span>

#include "runtime/execute/addresses.hpp"

namespace ferry {

class MoveTableWriter {
 public:
  MoveTableWriter(const World& world, const Plan& plan, const Addresses& addresses)
      : world_(world), plan_(plan), addresses_(addresses) {}

  // Appends the lists of a step that the host does not drive.
  Movers add(const StartStep& start);

  // The part of the table that is in use; none if nothing was added.
  std::span<const std::byte> bytes() const;

 private:
  // With `gate`, only the moves that follow a wait for it.
  void add_moves(const QueuePlan& queue, std::optional<int> gate);

  const World& world_;
  const Plan& plan_;
  const Addresses& addresses_;
  std::unique_ptr<MoveTable> table_;
  int lists_ = 0, moves_ = 0;
};

}  // namespace ferry
