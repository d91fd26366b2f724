#include <algorithm>
#include <array>
#include <bit>

#include "base/shared_library.hpp"
#include "base/text.hpp"
#include "runtime/topology/cuda/nvml_abi.hpp"
#include "runtime/topology/driver.hpp"

namespace ferry {
namespace {

PciAddress address_of(const nvml::PciInfo& info) {
  // Only the text holds the function.
  const std::string text(info.bus_id, std::ranges::find(info.bus_id, '\0'));
  return parse_pci_address(text).value_or(PciAddress{info.domain, info.bus, info.device, 0});
}

uint64_t pcie_mbps(unsigned generation, unsigned lanes) {
  constexpr std::array<uint64_t, 7> kSixteenLanes = {0, 4000, 8000, 15754, 31508, 63015, 121000};
  return generation < kSixteenLanes.size() ? kSixteenLanes[generation] * lanes / 16 : 0;
}

// Any query may be missing from an old driver or refused in a container; its answer stays unknown.
class Nvml {
 public:
  explicit Nvml(const char* library) : library_(library), ready_(ok("nvmlInit_v2")) {}
  ~Nvml() {
    if (ready_) ok("nvmlShutdown");
  }
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  std::vector<DriverDevice> devices() const {
    std::vector<DriverDevice> found;
    unsigned count = 0;
    if (!ready_ || !ok("nvmlDeviceGetCount_v2", &count)) return found;
    for (unsigned index = 0; index < count; ++index) {
      nvml::Device handle = nullptr;
      if (!ok("nvmlDeviceGetHandleByIndex_v2", index, &handle)) continue;
      const DriverDevice whole = describe(handle);
      const std::vector<DriverDevice> instances = mig_instances(handle, whole);
      if (instances.empty()) found.push_back(whole);
      found.insert(found.end(), instances.begin(), instances.end());
    }
    return found;
  }

 private:
  template <typename... Args>
  nvml::Result call(const char* name, Args... args) const {
    constexpr nvml::Result kFunctionNotFound = 13;
    auto* function = library_.find<nvml::Result(Args...)>(name);
    return function != nullptr ? function(args...) : kFunctionNotFound;
  }

  template <typename... Args>
  bool ok(const char* name, Args... args) const {
    return call(name, args...) == nvml::kSuccess;
  }

  void read_name_and_memory(nvml::Device handle, DriverDevice& device) const {
    std::array<char, nvml::kNameBytes + 1> name{};
    if (ok("nvmlDeviceGetName", handle, name.data(), nvml::kNameBytes)) {
      device.name = printable(name.data());
    }
    nvml::Memory memory{};
    device.memory_bytes = ok("nvmlDeviceGetMemoryInfo", handle, &memory) ? memory.total : 0;
  }

  DriverDevice describe(nvml::Device handle) const {
    DriverDevice device{.vendor = GpuVendor::kNvidia};
    read_name_and_memory(handle, device);
    nvml::PciInfo pci{};
    if (ok("nvmlDeviceGetPciInfo_v3", handle, &pci)) {
      device.pci = address_of(pci);
      device.device_id = pci.device_and_vendor_id >> 16;
    }
    unsigned long nodes = 0;
    if (ok("nvmlDeviceGetMemoryAffinity", handle, 1U, &nodes, nvml::kScopeNumaNode) &&
        std::has_single_bit(nodes)) {
      device.numa = std::countr_zero(nodes);
    }
    unsigned generation = 0;
    unsigned lanes = 0;
    if (ok("nvmlDeviceGetMaxPcieLinkGeneration", handle, &generation) &&
        ok("nvmlDeviceGetMaxPcieLinkWidth", handle, &lanes)) {
      device.host_link_mbps = pcie_mbps(generation, lanes);
    }
    device.nvlinks = ports(handle);
    return device;
  }

  // Newer GPUs give each link's speed, and older ones a speed for all links.
  uint32_t port_mbps(nvml::Device handle, unsigned link) const {
    for (nvml::FieldValue speed : {nvml::FieldValue{nvml::kFieldLinkMbps, link},
                                   nvml::FieldValue{nvml::kFieldCommonLinkMbps}}) {
      if (ok("nvmlDeviceGetFieldValues", handle, 1, &speed) && speed.result == nvml::kSuccess) {
        return static_cast<uint32_t>(speed.value);
      }
    }
    return 0;
  }

  std::optional<std::vector<NvlinkPort>> ports(nvml::Device handle) const {
    std::vector<NvlinkPort> active;
    for (unsigned link = 0; link < nvml::kMaxLinks; ++link) {
      int enabled = 0;
      const nvml::Result result = call("nvmlDeviceGetNvLinkState", handle, link, &enabled);
      if (result == nvml::kNotSupported || result == nvml::kInvalidArgument) continue;
      if (result != nvml::kSuccess) return std::nullopt;
      if (enabled == 0) continue;
      NvlinkPort& port = active.emplace_back();
      port.mbps = port_mbps(handle, link);
      int remote = -1;
      nvml::PciInfo pci{};
      ok("nvmlDeviceGetNvLinkRemoteDeviceType", handle, link, &remote);
      port.to_switch = remote == nvml::kRemoteIsSwitch;
      if (remote == nvml::kRemoteIsGpu &&
          ok("nvmlDeviceGetNvLinkRemotePciInfo_v2", handle, link, &pci)) {
        port.remote = address_of(pci);
      }
    }
    return active;
  }

  std::vector<DriverDevice> mig_instances(nvml::Device handle, const DriverDevice& whole) const {
    std::vector<DriverDevice> instances;
    unsigned enabled = 0;
    unsigned pending = 0;
    unsigned slots = 0;
    if (!ok("nvmlDeviceGetMigMode", handle, &enabled, &pending) || enabled == 0 ||
        !ok("nvmlDeviceGetMaxMigDeviceCount", handle, &slots)) {
      return instances;
    }
    for (unsigned slot = 0; slot < slots; ++slot) {
      nvml::Device instance = nullptr;
      if (!ok("nvmlDeviceGetMigDeviceHandleByIndex", handle, slot, &instance)) continue;
      DriverDevice& device = instances.emplace_back(whole);
      device.mig_instance = slot;
      device.nvlinks.reset();
      read_name_and_memory(instance, device);
    }
    return instances;
  }

  SharedLibrary library_;
  bool ready_;
};

}  // namespace

std::vector<DriverDevice> query_nvml(const char* library) { return Nvml(library).devices(); }

}  // namespace ferry
