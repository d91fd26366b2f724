// Makes and compares bf16 data on the GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace ferry::bench {

// Uniform in [-1, 1].
cudaError_t fill_uniform(uint16_t* values, size_t count, uint64_t seed, cudaStream_t stream);

// Adds to `wrong` the elements that are NaN, or further from the expected ones than one unit in the
// last place plus `slack`.
cudaError_t count_wrong(const uint16_t* found, const uint16_t* expected, size_t count, float slack,
                        unsigned long long* wrong, cudaStream_t stream);

}  // namespace ferry::bench
