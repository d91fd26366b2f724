#include "runtime/topology/model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace ferry {

std::string to_string(const PciAddress& address) {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", address.domain, address.bus, address.device,
                     address.function);
}

std::optional<PciAddress> parse_pci_address(std::string_view text) {
  PciAddress address;
  // Takes hexadecimal digits up to the separator, which is not there after the last field.
  const auto take = [&](uint32_t& field, size_t most_digits, char separator) {
    const size_t digits = separator != '\0' ? text.find(separator) : text.size();
    if (digits > most_digits) return false;
    const std::optional<uint32_t> value = parse_number<uint32_t>(text.substr(0, digits), 16);
    text.remove_prefix(std::min(digits + 1, text.size()));
    field = value.value_or(0);
    return value.has_value();
  };
  const bool whole = take(address.domain, 8, ':') && take(address.bus, 2, ':') &&
                     take(address.device, 2, '.') && take(address.function, 1, '\0');
  return whole ? std::optional(address) : std::nullopt;
}

std::string_view to_string(GpuVendor vendor) {
  return vendor == GpuVendor::kAmd ? "amd" : "nvidia";
}

std::string_view to_string(LinkKind kind) {
  return std::array{"unknown", "pcie", "xgmi", "nvlink"}.at(static_cast<size_t>(kind));
}

std::string_view to_string(LinkPath path) {
  constexpr std::array kNames{"unknown", "same-package", "direct", "switched", "indirect"};
  return kNames.at(static_cast<size_t>(path));
}

std::string gfx_name(int gfx_version) {
  return fmt::format("gfx{}{:x}{:x}", gfx_version / 10000, gfx_version / 100 % 100,
                     gfx_version % 100);
}

std::optional<size_t> Topology::find(const DeviceAddress& device) const {
  const auto first = [&](auto&& matches) -> std::optional<size_t> {
    const auto found = std::ranges::find_if(gpus, matches);
    if (found == gpus.end()) return std::nullopt;
    return found - gpus.begin();
  };
  if (device.gpu_id != 0) {
    if (auto index = first([&](const Gpu& gpu) { return gpu.gpu_id == device.gpu_id; })) {
      return index;
    }
  }
  if (!device.pci.known()) return std::nullopt;
  const auto in_package = [&](const Gpu& gpu) { return gpu.pci == device.pci.function_zero(); };
  const int partition = static_cast<int>(device.pci.function);
  if (auto index = first([&](const Gpu& gpu) {
        return gpu.partition ? in_package(gpu) && gpu.partition == partition
                             : gpu.pci == device.pci;
      })) {
    return index;
  }
  // CUDA does not say which MIG instance a device is, and without KFD only the package may be
  // known. It then stands for each of its partitions.
  return first([&](const Gpu& gpu) {
    return gpu.vendor == GpuVendor::kAmd ? !gpu.kfd_node && in_package(gpu) : gpu.pci == device.pci;
  });
}

}  // namespace ferry
