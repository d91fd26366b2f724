// A kernel that takes every wave slot of the current device, so that no other kernel can start.
// Each workgroup also reads one word when it starts, and again when it is released.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstdint>

namespace ferry::rocm {

// In host memory, and zero at the launch. The host writes `release`, and the kernel the rest.
struct FillerFlags {
  static constexpr int kMaxGroups = 2048;
  uint32_t release;
  uint32_t expired;  // a workgroup left before its release
  uint32_t stale;    // a workgroup found the word unchanged
  uint32_t resident[kMaxGroups];
};

hipError_t load_filler_kernel();
hipError_t filler_groups_per_unit(int* groups);
hipError_t launch_filler(FillerFlags* flags, const uint32_t* word, int groups, uint64_t most_ticks,
                         hipStream_t stream);

}  // namespace ferry::rocm
