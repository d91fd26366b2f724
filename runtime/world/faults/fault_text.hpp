// Puts a kernel's fault into words.
#pragma once

#include "base/error.hpp"
#include "ferry/detail/control.hpp"

namespace ferry {

// As "ag-gemm (m=512, n=256, k=256, bf16)".
std::string describe(const Call& call);
// As in "waiting for ...", during a call of that operation.
std::string describe(WaitTarget target, Operation operation);

// `rank` is the one that recorded the fault.
// `peer_gone`: some rank had gone, so a wait may have ended before its time.
Error error_of(const Fault& fault, int rank, bool peer_gone);

}  // namespace ferry
