#include <amdgpu.h>
#include <amdgpu_drm.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <memory>

#include "base/file.hpp"
#include "base/shared_library.hpp"
#include "base/text.hpp"
#include "runtime/topology/driver.hpp"

#define FERRY_FIND(library, function) (library).find<decltype(function)>(#function)

namespace ferry {

std::optional<DriverDevice> query_libdrm(int render_minor) {
  static const SharedLibrary library("libdrm_amdgpu.so.1");
  auto* initialize = FERRY_FIND(library, amdgpu_device_initialize);
  auto* deinitialize = FERRY_FIND(library, amdgpu_device_deinitialize);
  auto* marketing_name = FERRY_FIND(library, amdgpu_get_marketing_name);
  auto* query_info = FERRY_FIND(library, amdgpu_query_info);
  auto* query_ip = FERRY_FIND(library, amdgpu_query_hw_ip_info);
  if (!initialize || !deinitialize || !marketing_name || !query_info || !query_ip) return {};

  const std::string path = fmt::format("/dev/dri/renderD{}", render_minor);
  const FileDescriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));  // libdrm keeps a duplicate
  uint32_t major = 0;
  uint32_t minor = 0;
  amdgpu_device_handle handle = nullptr;
  if (!file || initialize(file.get(), &major, &minor, &handle) != 0) return {};
  // Handles are counted, so this leaves the one that ROCr shares with us open.
  const std::unique_ptr<amdgpu_device, decltype(deinitialize)> owner(handle, deinitialize);

  DriverDevice device{.vendor = GpuVendor::kAmd, .render_minor = render_minor};
  if (const char* name = marketing_name(handle)) device.name = printable(name);
  drm_amdgpu_memory_info memory{};
  if (query_info(handle, AMDGPU_INFO_MEMORY, sizeof(memory), &memory) == 0) {
    device.memory_bytes = memory.vram.total_heap_size;
  }
  drm_amdgpu_info_hw_ip sdma{};
  if (query_ip(handle, AMDGPU_HW_IP_DMA, 0, &sdma) == 0 && sdma.hw_ip_version_major != 0) {
    device.sdma_version = fmt::format("{}.{}", sdma.hw_ip_version_major, sdma.hw_ip_version_minor);
  }
  return device;
}

}  // namespace ferry
