// A copy by compute units, on the thread's current device.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstdint>

namespace ferry::rocm {

// `height` rows of `width` bytes, both at least 1, with any alignment.
struct CopyArgs {
  void* to;
  const void* from;
  uint64_t width, height;
  uint64_t to_pitch, from_pitch;
};

hipError_t load_copy_kernels();
hipError_t launch_copy(CopyArgs args, int units, hipStream_t stream);

}  // namespace ferry::rocm
