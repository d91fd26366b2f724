// The GEMM's kernels for FP8. On gfx90a they are empty.
#include "kernels/rocm/gemm/kernel.hpp"
#include "kernels/rocm/launch.hpp"

namespace ferry::rocm {
namespace {

template <Terms kTerms>
GemmFunction kernel_with(bool swiglu) {
  return swiglu ? &mfma_gemm<Fp8Kernel<kTerms, Swiglu>>
                : &mfma_gemm<Fp8Kernel<kTerms, ScaleAndBias>>;
}

}  // namespace

GemmFunction fp8_kernel(Terms terms, bool swiglu) {
  return terms == Terms::kFp8 ? kernel_with<Terms::kFp8>(swiglu)
                              : kernel_with<Terms::kScaledFp8>(swiglu);
}

hipError_t load_fp8_kernels() {
  return load_kernels(fp8_kernel(Terms::kFp8, false), fp8_kernel(Terms::kFp8, true),
                      fp8_kernel(Terms::kScaledFp8, false), fp8_kernel(Terms::kScaledFp8, true));
}

}  // namespace ferry::rocm
