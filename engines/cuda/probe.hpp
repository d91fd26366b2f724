// Tests copies by behaviour, since CUDA does not say which of them run as kernels.
#pragma once

#include "engines/cuda/memory.hpp"
#include "engines/cuda/queue.hpp"

namespace ferry::cuda {

// The caller makes the context current.
class Probe {
 public:
  // It also loads its kernel, and those with which the driver copies.
  Probe(CUcontext context, int multiprocessors, cudaStream_t stream);

  // Whether the copies finish while a kernel holds every thread slot of the device. Any doubt, such
  // as other work on the device, counts as needing compute units, which is the safe answer.
  ferry_carrier run(const StreamQueue& queue, std::span<const Copy> copies);

 private:
  int multiprocessors_;
  cudaStream_t stream_;
  std::unique_ptr<void, Destroyer<cudaFree>> on_device_;
  SharedMemory on_host_;
  Pin pin_;
};

}  // namespace ferry::cuda
