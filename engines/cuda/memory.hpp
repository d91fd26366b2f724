// Device memory through CUDA's virtual memory interface, whose allocations live until every process
// has unmapped them; and pinned host memory.
#pragma once

#include <cuda.h>

#include "engines/backend.hpp"

namespace ferry::cuda {

class VirtualMemory final : public DeviceMemory {
 public:
  // Each maps the memory for `device`.
  static std::shared_ptr<VirtualMemory> create(CUdevice device, size_t bytes);
  static std::shared_ptr<VirtualMemory> import(CUdevice device, const MemoryHandle& handle,
                                               size_t bytes);
  VirtualMemory() = default;
  VirtualMemory(const VirtualMemory&) = delete;
  ~VirtualMemory() override;

  std::byte* data() const override { return reinterpret_cast<std::byte*>(address_); }
  MemoryHandle share() const override;
  void grant_access(CUdevice device) const;

 private:
  void map(CUdevice device);

  size_t size_ = 0;
  CUmemGenericAllocationHandle allocation_ = 0;
  CUdeviceptr address_ = 0;
  bool mapped_ = false;
};

Pin pin_memory(CUcontext context, const SharedMemory& memory);

}  // namespace ferry::cuda
