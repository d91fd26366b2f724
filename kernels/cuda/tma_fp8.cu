#include "kernels/cuda/tma_kernel.cuh"

namespace ferry::cuda {

template TmaEntries tma_entries<Fp8Variant<ScaleAndBias, false>>();
template TmaEntries tma_entries<Fp8Variant<Swiglu, false>>();

}  // namespace ferry::cuda
