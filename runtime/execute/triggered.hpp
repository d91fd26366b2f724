// A user's triggered plan: transfers that wait behind gates, run as one round.
//
//   begin    enter, meet; arm the queues
//            the user's kernels trigger the gates
//   finish   close on the gates; follow; close on arrivals and on the peers' done signals; leave;
//   join
//
// The first close step ends whatever the kernels did, and opens every gate after a fault. A queue
// takes its transfers in the order of their gates, and tells a peer that it is done after the last
// that touches it.
#pragma once

#include <ferry/kernel.h>

#include <span>

#include "kernels/common/round.hpp"
#include "runtime/world/world.hpp"

struct ferry_triggered : std::enable_shared_from_this<ferry_triggered> {
 public:
  using Transfers = std::vector<ferry_triggered_transfer>;

  // Collective. If `read` throws, every rank is refused.
  ferry_triggered(ferry::World& world, const std::function<Transfers()>& read);

  ferry::World& world() const { return world_; }
  void begin(ferry::Stream stream);

 private:
  void finish(ferry::Stream stream) const;

  ferry::World& world_;
  std::unique_ptr<ferry::Queue> own_queue_;            // of a lone rank, whose world has none
  std::vector<std::vector<ferry::Command>> commands_;  // by submission
  std::vector<ferry::Submission> submissions_;
  ferry::RoundArgs round_;
};
