#include "kernels/cuda/tma_kernel.cuh"

namespace ferry::cuda {

template TmaEntries tma_entries<FERRY_F16, FERRY_LAYOUT_KN>();

}  // namespace ferry::cuda
