// The MFMA GEMM, as host code sees it. Each function works on the thread's current device.
#pragma once

#include <hip/hip_runtime_api.h>

#include <span>
#include <string_view>

#include "kernels/common/gemm.hpp"

namespace ferry::rocm {

// `architecture` is as "gfx942". Empty if this build has no kernel for it.
std::span<const GemmKernel> gemm_kernels(std::string_view architecture);

// Loads and configures every GEMM kernel, so that no later launch waits for a running kernel.
hipError_t load_gemm_kernels();

// args.schedule has the tile of one of gemm_kernels().
hipError_t launch_gemm(const GemmArgs& args, hipStream_t stream);

}  // namespace ferry::rocm
