// rocBLAS as the vendor's GEMM. It is loaded at run time, and never linked.
#pragma once

#include <memory>

#include "engines/rocm/gpu.hpp"

namespace ferry::rocm {

// It loads all of the library's kernels for the GPU, which takes seconds.
std::unique_ptr<VendorGemm> load_rocblas(const Gpu& gpu);

}  // namespace ferry::rocm
