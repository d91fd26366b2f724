// Turns one rank's part of a collective's plan for compute units into the arguments of one kernel.
//
// The plan's steps take whole areas and work element by element, so they hold for each slice of the
// areas alone. Each workspace area becomes a slot of the mailbox, which needs no guard at either
// end: so a handshake that opens the plan, and a barrier that closes it, are left out,
// unless peers reach the caller's own buffer.
#pragma once

#include "kernels/common/exchange.hpp"
#include "runtime/execute/executor.hpp"

namespace ferry {

// `plan` is from the plan cache, and its `mover_units` workgroups run the result. A slice has at
// most `slice_bytes`, rounded up to 256.
ExchangeArgs lower_to_exchange(const World& world, const Plan& plan, const Bindings& bindings,
                               int64_t slice_bytes);

}  // namespace ferry
