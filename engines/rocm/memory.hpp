// The kinds of memory that the back end uses.
#pragma once

#include <memory>
#include <new>

#include "engines/backend.hpp"
#include "engines/rocm/gpu.hpp"

namespace ferry::rocm {

// What peers reach comes from HIP, so that applications can pass it to HIP. It is the "uncached"
// kind, the only one in which a running kernel is sure to see what an engine wrote.
std::shared_ptr<DeviceMemory> allocate_memory(const Gpu& gpu, size_t bytes);
std::shared_ptr<DeviceMemory> import_memory(const Gpu& gpu, const MemoryHandle& handle);
void attach_memory(const Gpu& gpu, const DeviceMemory& memory);
Pin pin_memory(const Gpu& gpu, const SharedMemory& memory);

// The GPU's address for a pointer, or null. The GPU must be current.
void* resolve_pointer(const Gpu& gpu, const void* pointer);

// A queue's own words come from HSA, because freeing HIP memory waits for every stream.
struct PoolFree {
  void operator()(void* memory) const { hsa_amd_memory_pool_free(memory); }
};
template <typename T>
using PoolPtr = std::unique_ptr<T, PoolFree>;

// For memory that a stuck engine may yet write to.
template <typename T>
void abandon(PoolPtr<T>& memory) {
  [[maybe_unused]] const T* const kept = memory.release();
}

void* allocate_from_pool(const Gpu& gpu, hsa_amd_memory_pool_t pool, size_t bytes);

// Zeroed, and at one address for the host and the GPU.
template <typename T>
PoolPtr<T> make_on_host(const Gpu& gpu) {
  return PoolPtr<T>(new (allocate_from_pool(gpu, gpu.host_pool, sizeof(T))) T{});
}

// Not initialised, and out of the host's reach.
template <typename T>
PoolPtr<T> make_on_device(const Gpu& gpu) {
  return PoolPtr<T>(static_cast<T*>(allocate_from_pool(gpu, gpu.device_pool, sizeof(T))));
}

}  // namespace ferry::rocm
