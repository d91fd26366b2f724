// The Hopper GEMM, as host code sees it. Each function works on the thread's current device.
#pragma once

#include <cuda_runtime_api.h>

#include <span>

#include "kernels/common/gemm.hpp"

namespace ferry::cuda {

constexpr bool is_nvidia_fp8(ferry_dtype dtype) {
  return dtype == FERRY_E4M3FN || dtype == FERRY_E5M2;
}

std::span<const GemmKernel> gemm_kernels();

// Loads and configures every GEMM kernel, so that no later launch waits for a running kernel.
cudaError_t load_gemm_kernels();

// Where one block leaves its sums for a tile that is split along K.
struct alignas(128) Partials {
  float sums[128 * 256];
  uint32_t counts[8];  // zero between launches
};

// args.schedule has the tile of one of gemm_kernels(). Workers yield to movers, if the device
// cannot hold all of both. Tiles are split only among as many blocks as there are `partials`, which
// are in device memory and serve one launch at a time.
cudaError_t launch_gemm(const GemmArgs& args, std::span<Partials> partials, cudaStream_t stream);

}  // namespace ferry::cuda
