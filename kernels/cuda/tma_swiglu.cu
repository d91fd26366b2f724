#include "kernels/cuda/tma_kernel.cuh"

template ferry::cuda::TmaEntries ferry::cuda::tma_entries<ferry::Bf16Swiglu>();
template ferry::cuda::TmaEntries ferry::cuda::tma_entries<ferry::F16Swiglu>();
