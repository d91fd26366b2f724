// Turns one rank's part of a plan with slices into the arguments of its one kernel. Each handshake
// and each await becomes a barrier of all ranks, which covers whatever was told before it.
#pragma once

#include "kernels/common/exchange.hpp"
#include "runtime/execute/addresses.hpp"

namespace ferry {

ExchangeArgs exchange_args(const World& world, const Plan& plan, const Addresses& addresses,
                           const Call& call);

}  // namespace ferry
