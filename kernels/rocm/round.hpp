// The round protocol and the stream wait, as kernels on the thread's current device.
#pragma once

#include <hip/hip_runtime_api.h>

#include "kernels/common/round.hpp"

namespace ferry::rocm {

hipError_t load_round_kernels();
hipError_t launch_round(const RoundArgs& args, hipStream_t stream);
hipError_t launch_wait(const Watch& watch, const Awaited& awaited, hipStream_t stream);

}  // namespace ferry::rocm
