// Loading and launching, for HIP sources. Unlike <<<>>>, a launch here returns its own status and
// not one that the application left behind.
#pragma once

#include <hip/hip_runtime.h>

#include <type_traits>

namespace ferry::rocm {

// HIP otherwise loads a kernel at its first launch, when another may be spinning.
template <typename... Kernels>
hipError_t load_kernels(Kernels... kernels) {
  for (const void* kernel : {reinterpret_cast<const void*>(kernels)...}) {
    hipFuncAttributes attributes;
    const hipError_t status = hipFuncGetAttributes(&attributes, kernel);
    if (status != hipSuccess) return status;
  }
  return hipSuccess;
}

template <typename... Args>
hipError_t launch(void (*kernel)(Args...), dim3 grid, dim3 block, hipStream_t stream,
                  const std::type_identity_t<Args>&... args) {
  void* pointers[] = {static_cast<void*>(const_cast<Args*>(&args))...};
  return hipLaunchKernel(reinterpret_cast<const void*>(kernel), grid, block, pointers, 0, stream);
}

}  // namespace ferry::rocm
