// The portable kernels and the stream wait, on the thread's current device.
#pragma once

#include <hip/hip_runtime_api.h>

#include "kernels/common/task.hpp"

namespace ferry::rocm {

hipError_t load_task_kernels();
hipError_t launch_task(Task task, int groups, hipStream_t stream);

}  // namespace ferry::rocm
