#include <hip/hip_runtime.h>

#include <cstdint>

#define VENDOR(name) hip##name

namespace ferry::bench {

constexpr uint64_t kTicksPerSecond = 100'000'000;

static hipError_t pin(void** memory, size_t bytes) {
  return hipHostMalloc(memory, bytes, hipHostMallocCoherent);
}
static void unpin(void* memory) { static_cast<void>(hipHostFree(memory)); }

}  // namespace ferry::bench

#include "bench/rows/copy/gpu_platform.hpp"

void ferry_bench_open_platform(std::unique_ptr<ferry::bench::Platform>& platform) {
  platform = std::make_unique<ferry::bench::GpuPlatform>();
}
