// Each library lists a partition as a device of its own, so a PCI device has as many as the library
// that lists the most. DRM nodes say nothing: an unpartitioned MI300X has eight.
#include "runtime/topology/hwloc_devices.hpp"

#include <hwloc.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.hpp"

namespace ferry {
namespace {

constexpr std::array<std::string_view, 4> kLibraries = {"rsmi", "nvml", "cuda", "opencl"};

// The place in kLibraries, and the name without its number: OpenCL has a list for each platform, as
// in "opencl0d".
using Library = std::pair<size_t, std::string_view>;
using Lists = std::map<Library, std::vector<hwloc_obj*>>;

// Instinct parts from MI300 on.
bool is_partitionable_amd(const hwloc_obj* device) {
  const auto& pci = device->attr->pcidev;
  return static_cast<GpuVendor>(pci.vendor_id) == GpuVendor::kAmd && pci.device_id >= 0x74a0 &&
         pci.device_id <= 0x75bf;
}

// Each library's devices, in its own order.
Lists list_os_devices(hwloc_topology* tree) {
  std::multimap<std::pair<Library, uint64_t>, hwloc_obj*> sorted;
  hwloc_obj* device = nullptr;
  while ((device = hwloc_get_next_osdev(tree, device)) != nullptr) {
    const std::string_view name = device->name != nullptr ? device->name : "";
    const auto* library =
        std::ranges::find_if(kLibraries, [&](auto prefix) { return name.starts_with(prefix); });
    if (library == kLibraries.end()) continue;
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    sorted.insert({{{library - kLibraries.begin(), name.substr(0, digits)},
                    parse_number<uint64_t>(name.substr(digits)).value_or(0)},
                   device});
  }
  Lists lists;
  for (const auto& [key, listed] : sorted) lists[key.first].push_back(listed);
  return lists;
}

// AMD's libraries may give a partition's number as its PCI function. hwloc finds no such device,
// and then hangs the partition on a bridge or on the CPUs. It belongs with the device before it.
std::map<const hwloc_obj*, Lists> group_by_package(const Lists& all) {
  std::map<const hwloc_obj*, Lists> packages;
  for (const auto& [library, devices] : all) {
    const hwloc_obj* package = nullptr;
    for (hwloc_obj* device : devices) {
      if (device->parent->type == HWLOC_OBJ_PCI_DEVICE) {
        package = device->parent;
      } else if (package == nullptr || !is_partitionable_amd(package)) {
        continue;
      }
      std::vector<hwloc_obj*>& list = packages[package][library];
      const bool repeats = !list.empty() && std::string_view(list.back()->name) == device->name;
      if (!repeats) list.push_back(device);
    }
  }
  return packages;
}

std::vector<hwloc_obj*> list_packages(hwloc_topology* tree) {
  std::vector<hwloc_obj*> devices;
  hwloc_obj* object = nullptr;
  while ((object = hwloc_get_next_pcidev(tree, object)) != nullptr) {
    if (is_gpu(object)) devices.push_back(object);
  }
  std::ranges::stable_sort(devices, {}, address_of);
  const auto repeats = [](hwloc_obj* a, hwloc_obj* b) { return address_of(a) == address_of(b); };
  devices.erase(std::unique(devices.begin(), devices.end(), repeats), devices.end());
  return devices;
}

}  // namespace

bool is_gpu(const hwloc_obj* object) {
  if (object->type != HWLOC_OBJ_PCI_DEVICE) return false;
  const auto& pci = object->attr->pcidev;
  const auto vendor = static_cast<GpuVendor>(pci.vendor_id);
  if (vendor != GpuVendor::kAmd && vendor != GpuVendor::kNvidia) return false;
  // The Rage XL and ES1000 drive the consoles of older servers.
  if (vendor == GpuVendor::kAmd && (pci.device_id == 0x4752 || pci.device_id == 0x515e)) {
    return false;
  }
  return pci.class_id == 0x0300 || pci.class_id == 0x0302 || pci.class_id == 0x0380 ||
         pci.class_id == 0x1200;
}

PciAddress address_of(const hwloc_obj* device) {
  const auto& pci = device->attr->pcidev;
  return {pci.domain, pci.bus, pci.dev, pci.func};
}

std::vector<HwlocGpu> list_gpus(hwloc_topology* tree) {
  auto lists_of = group_by_package(list_os_devices(tree));
  std::vector<HwlocGpu> gpus;
  for (hwloc_obj* package : list_packages(tree)) {
    const Lists& lists = lists_of[package];
    size_t count = 1;
    for (const auto& [library, devices] : lists) count = std::max(count, devices.size());
    for (size_t index = 0; index < count; ++index) {
      HwlocGpu gpu{package};
      if (count > 1) gpu.partition = static_cast<int>(index);
      // A shorter list describes the whole package, or partitions that cannot be told apart.
      for (const auto& [library, devices] : lists) {
        if (devices.size() == count) gpu.os_devices.push_back(devices[index]);
      }
      gpus.push_back(std::move(gpu));
    }
  }
  return gpus;
}

}  // namespace ferry
