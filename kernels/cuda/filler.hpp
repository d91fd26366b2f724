// A kernel that takes every thread slot of the device, to see whether a copy can do without one.
//
// The last block to start sets `full`. The host then issues the copies, followed by a write to
// `landed`, and sets `issued`. Block 0 waits a few milliseconds more, writes `saw_landing`, and
// releases the others through `over`. Every block also has a deadline of its own.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace ferry::cuda {

// Both start zeroed.
struct FillerOnDevice {
  uint32_t started, landed, over;
};
struct FillerOnHost {
  uint32_t full, issued, saw_landing;
};

cudaError_t load_filler_kernel();
cudaError_t launch_filler(FillerOnDevice* device, FillerOnHost* host, int multiprocessors,
                          cudaStream_t stream);

}  // namespace ferry::cuda
