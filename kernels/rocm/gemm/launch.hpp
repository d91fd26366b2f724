// What a GEMM kernel is launched with.
#pragma once

#include <hip/hip_runtime_api.h>

#include "kernels/rocm/gemm/items.hpp"
#include "kernels/rocm/gemm/tiles.hpp"
#include "kernels/rocm/queue_join.hpp"

namespace ferry::rocm {

// Over 4 KiB, which is CUDA's limit and not HIP's.
struct Launch {
  GemmArgs args;
  Batches batches;  // whose workers include the movers
  Split split;
  Joins joins;
  std::byte* scratch;
  int32_t xcds;
  int32_t most_steps;  // that a main loop can take at once; 0 if it cannot load the operands
};

using GemmFunction = void (*)(Launch);

// These are compiled apart from those for 16 bits, so that a build can do both at once.
GemmFunction fp8_kernel(Terms terms, bool swiglu);
hipError_t load_fp8_kernels();

}  // namespace ferry::rocm
