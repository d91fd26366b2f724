// A user's triggered plan: transfers that wait behind gates, run as one round.
//
// It becomes a plan for the executor, in which each transfer is a tensor of bytes, and the user's
// kernels open the gates in a pause. The checker cannot judge it, as it does not know those
// kernels.
//
// The wait after the pause ends whatever the kernels did, and opens every gate after a fault. A
// queue takes its transfers in the order of their gates, and tells a peer that it is done after the
// last that touches it.
#pragma once

#include <ferry/kernel.h>

#include "runtime/execute/bound_plan.hpp"

struct ferry_triggered {
  using Transfers = std::vector<ferry_triggered_transfer>;

  // Collective. If `read` throws, every rank is refused.
  ferry_triggered(ferry::World& its_world, const std::function<Transfers()>& read);

  ferry::World& world;
  std::shared_ptr<ferry::BoundPlan> bound;  // an open call shares it
};
