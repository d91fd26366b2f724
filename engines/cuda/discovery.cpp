#include "engines/cuda/discovery.hpp"

#include <cstdlib>
#include <cstring>

#include "engines/cuda/handles.hpp"
#include "kernels/cuda/gemm.hpp"

namespace ferry::cuda {
namespace {

int attribute(CUdevice device, CUdevice_attribute name) {
  int value = 0;
  check(cuDeviceGetAttribute(&value, name, device), "describe the device");
  return value;
}

int count_devices() {
  int count = 0;
  if (const cudaError_t result = cudaGetDeviceCount(&count)) {
    fail(FERRY_ERROR_UNSUPPORTED, "CUDA finds no GPU: {}", cudaGetErrorString(result));
  }
  return count;
}

void require_usable(CUdevice device, const std::string& name, int major, int minor) {
  if (major < 8) {
    fail(FERRY_ERROR_UNSUPPORTED, "it needs compute capability 8.0 or later, and {} has {}.{}",
         name, major, minor);
  }
  if (attribute(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) == 0) {
    fail(FERRY_ERROR_UNSUPPORTED, "the driver cannot share the memory of {} between ranks", name);
  }
}

DeviceId identify(CUdevice device) {
  DeviceId id;
  id.pci_domain = attribute(device, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID);
  id.pci_location = attribute(device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) << 8 |
                    attribute(device, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID) << 3;
  CUuuid uuid{};
  check(cuDeviceGetUuid_v2(&uuid, device), "identify the device");
  std::memcpy(id.uuid.data(), uuid.bytes, id.uuid.size());
  return id;
}

}  // namespace

Gpu open_gpu(const DeviceOptions& options) {
  Gpu gpu{};
  DeviceTraits& traits = gpu.traits;
  traits.visible_devices = count_devices();
  traits.ordinal = options.ordinal == FERRY_DEVICE_BY_RANK ? options.rank % traits.visible_devices
                                                           : options.ordinal;
  if (traits.ordinal < 0 || traits.ordinal >= traits.visible_devices) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "device is {}, but CUDA shows devices 0 to {}",
         traits.ordinal, traits.visible_devices - 1);
  }
  check(cuDeviceGet(&gpu.device, traits.ordinal), "find the device");
  std::array<char, 256> name{};
  check(cuDeviceGetName(name.data(), name.size() - 1, gpu.device), "name the device");
  traits.name = name.data();
  const int major = attribute(gpu.device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const int minor = attribute(gpu.device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  require_usable(gpu.device, traits.name, major, minor);
  check(cuDevicePrimaryCtxRetain(&gpu.context, gpu.device), "create a context");

  traits.id = identify(gpu.device);
  traits.units = attribute(gpu.device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  if (options.settings.take_number("gemm_kernels", 0, 1) != 0U && major == 9 && minor == 0) {
    traits.kernels.assign(gemm_kernels().begin(), gemm_kernels().end());
  }
  // Three quarters of the published peaks of an A100, an H100 and a B200.
  traits.link_bytes_per_second = major == 8 ? 225e9 : major == 9 ? 340e9 : 675e9;
  traits.unit_flops = major == 8 ? 2.2e12 : major == 9 ? 5.6e12 : 11.4e12;
  traits.chunk_seconds = 4e-6;
  int driver = 0;
  check(cuDriverGetVersion(&driver), "read the driver's version");
  traits.driver = fmt::format("CUDA driver {}.{}", driver / 1000, driver % 1000 / 10);
  traits.architecture = fmt::format("sm_{}{}", major, minor);
  traits.commands_need_units = true;
  if (major > 8 || minor == 9) traits.fp8_types = {FERRY_E4M3FN, FERRY_E5M2};
  return gpu;
}

void require_hardware_queues(const Membership& membership, bool kernel_queues) {
  const int ranks_in_context = membership.ranks_in_context;
  constexpr int kDefault = 8, kMost = 32;
  const char* text = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  const long given = text != nullptr ? std::strtol(text, nullptr, 10) : 0;
  const long connections = given > 0 ? std::min<long>(given, kMost) : kDefault;
  // The caller's stream, the queues, and the proxy's stream, which no priority keeps apart.
  const int needed =
      ((kernel_queues ? 3 : 2) + (membership.peer_access ? 0 : 1)) * ranks_in_context;
  if ((ranks_in_context == 1 && !kernel_queues) || connections >= needed) return;
  const std::string who = ranks_in_context == 1
                              ? "kernel_queues"
                              : fmt::format("{} thread ranks on one GPU{}", ranks_in_context,
                                            kernel_queues ? " with kernel_queues" : "");
  const char* advice = ranks_in_context == 1 ? "Set it to 32 before CUDA starts"
                       : needed <= kMost
                           ? "Set it to 32 before CUDA starts, or run the ranks as processes"
                           : "Run the ranks as processes";
  fail(FERRY_ERROR_UNSUPPORTED,
       "{} need {} hardware queues, or one that waits holds up the one that it waits for; "
       "CUDA_DEVICE_MAX_CONNECTIONS allows {}. {}",
       who, needed, connections, advice);
}

}  // namespace ferry::cuda
