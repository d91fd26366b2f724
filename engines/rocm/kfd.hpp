// User-mode SDMA queues from the kernel driver, through Ferry's own copy of libhsakmt.
// ROCr hides its copy; the two share the process's GPU address space, but not their bookkeeping.
#pragma once

#include <cstdint>
#include <memory>

#include "engines/rocm/gpu.hpp"

namespace ferry::rocm {

// The driver's objects, which last as long as this does. Every address holds for both the host and
// the GPU.
class KfdQueue {
 public:
  virtual ~KfdQueue() = default;

  uint32_t* ring = nullptr;  // in uncached device memory
  void* state = nullptr;     // likewise, for the caller
  uint64_t* rptr = nullptr;
  uint64_t* wptr = nullptr;
  uint64_t* doorbell = nullptr;
  bool engine_chosen = true;  // else the driver is too old for that, and took one of the same kind
};

std::unique_ptr<KfdQueue> create_kfd_queue(const Gpu& gpu, int engine, size_t ring_bytes,
                                           size_t state_bytes);

}  // namespace ferry::rocm
