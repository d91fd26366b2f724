#include <cuda_runtime.h>

#include <cstdint>

#define VENDOR(name) cuda##name

namespace ferry::bench {

constexpr uint64_t kTicksPerSecond = 1'000'000'000;

static cudaError_t pin(void** memory, size_t bytes) { return cudaMallocHost(memory, bytes); }
static void unpin(void* memory) { cudaFreeHost(memory); }

}  // namespace ferry::bench

#include "bench/rows/copy/gpu_platform.hpp"

void ferry_bench_open_platform(std::unique_ptr<ferry::bench::Platform>& platform) {
  platform = std::make_unique<ferry::bench::GpuPlatform>();
}
