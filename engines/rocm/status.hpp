// Turns HIP and HSA failures into errors.
#pragma once

#include <hip/hip_runtime_api.h>
#include <hsa/hsa.h>

#include <string_view>

#include "base/error.hpp"

namespace ferry::rocm {

// HIP keeps a failure for hipGetLastError(), where the application would take it for its own.
inline bool succeeded(hipError_t status) {
  if (status != hipSuccess) static_cast<void>(hipGetLastError());
  return status == hipSuccess;
}

// `action` completes "cannot ...".
inline void check(hipError_t status, std::string_view action) {
  if (succeeded(status)) return;
  fail(status == hipErrorOutOfMemory ? FERRY_ERROR_OUT_OF_MEMORY : FERRY_ERROR_SYSTEM,
       "cannot {}: {} ({})", action, hipGetErrorString(status), hipGetErrorName(status));
}

inline void check(hsa_status_t status, std::string_view action) {
  if (status == HSA_STATUS_SUCCESS) return;
  const char* text = "unknown HSA status";
  hsa_status_string(status, &text);
  fail(status == HSA_STATUS_ERROR_OUT_OF_RESOURCES ? FERRY_ERROR_OUT_OF_MEMORY : FERRY_ERROR_SYSTEM,
       "cannot {}: {}", action, text);
}

}  // namespace ferry::rocm
