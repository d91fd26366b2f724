#include "kernels/cuda/tma_kernel.cuh"

namespace ferry::cuda {

template TmaEntries tma_entries<Fp8Variant<ScaleAndBias, true>>();
template TmaEntries tma_entries<Fp8Variant<Swiglu, true>>();

}  // namespace ferry::cuda
