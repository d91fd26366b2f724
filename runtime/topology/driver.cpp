#include "runtime/topology/driver.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ferry {
namespace {

// The name comes last, since it may hold anything.
constexpr std::string_view kNameField = " name=";

struct Ports {
  int count = 0;
  uint64_t mbps = 0;
};

template <typename Matches>
Ports count_ports(const std::vector<NvlinkPort>& ports, Matches matches) {
  Ports total;
  for (const NvlinkPort& port : ports) {
    if (matches(port)) total = {total.count + 1, total.mbps + port.mbps};
  }
  return total;
}

Link nvlink(LinkPath path, uint64_t mbps) {
  return {.kind = LinkKind::kNvlink,
          .path = path,
          .mbps = mbps != 0 ? std::optional(mbps) : std::nullopt};
}

template <typename T>
T checked(std::optional<T> value, std::string_view field) {
  if (!value) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "a captured device has a damaged field: {}",
         printable(field.substr(0, 64)));
  }
  return *value;
}

void decode_field(DriverDevice& device, std::string_view field) {
  const std::string_view key = field.substr(0, field.find('='));
  const std::string_view value = field.substr(std::min(key.size() + 1, field.size()));
  const auto number = [&] { return checked(parse_number<uint64_t>(value), field); };
  if (key == "vendor") device.vendor = value == "amd" ? GpuVendor::kAmd : GpuVendor::kNvidia;
  if (key == "pci") device.pci = checked(parse_pci_address(value), field);
  if (key == "device") device.device_id = number();
  if (key == "memory") device.memory_bytes = number();
  if (key == "render") device.render_minor = number();
  if (key == "sdma") device.sdma_version = printable(value);
  if (key == "mig") device.mig_instance = number();
  if (key == "numa") device.numa = number();
  if (key == "pcie") device.host_link_mbps = number();
  if (key == "nvlinks") device.nvlinks.emplace();
  if (key == "port" && device.nvlinks) {
    const std::string_view remote = value.substr(0, value.find('/'));
    NvlinkPort& port = device.nvlinks->emplace_back();
    port.to_switch = remote == "switch";
    if (!port.to_switch) port.remote = checked(parse_pci_address(remote), field);
    port.mbps = checked(parse_number<uint64_t>(value.substr(value.find('/') + 1)), field);
  }
}

}  // namespace

Link nvlink_between(const DriverDevice& from, const DriverDevice& to) {
  if (!from.nvlinks || !to.nvlinks) return {};
  const auto& out = *from.nvlinks;
  const auto& in = *to.nvlinks;
  const Ports direct = count_ports(
      out, [&](const NvlinkPort& port) { return port.remote.known() && port.remote == to.pci; });
  if (direct.count > 0) return nvlink(LinkPath::kDirect, direct.mbps);

  const Ports up = count_ports(out, [](const NvlinkPort& port) { return port.to_switch; });
  const Ports down = count_ports(in, [](const NvlinkPort& port) { return port.to_switch; });
  if (up.count > 0 && down.count > 0) {
    return nvlink(LinkPath::kSwitched, std::min(up.mbps, down.mbps));
  }
  // Ports that end at a CPU, or at something that a virtual machine hides, may yet meet.
  const auto elsewhere = [](const NvlinkPort& port) { return !port.remote.known(); };
  if (std::ranges::any_of(out, elsewhere) && std::ranges::any_of(in, elsewhere)) return {};
  return {.kind = LinkKind::kPcie};
}

std::string encode_device(const DriverDevice& device) {
  std::string text = fmt::format("vendor={} pci={} device={} memory={} render={} sdma={} pcie={}",
                                 to_string(device.vendor), to_string(device.pci), device.device_id,
                                 device.memory_bytes, device.render_minor, device.sdma_version,
                                 device.host_link_mbps);
  if (device.mig_instance) text += fmt::format(" mig={}", *device.mig_instance);
  if (device.numa) text += fmt::format(" numa={}", *device.numa);
  if (device.nvlinks) {
    text += " nvlinks";
    for (const NvlinkPort& port : *device.nvlinks) {
      text +=
          fmt::format(" port={}/{}", port.to_switch ? "switch" : to_string(port.remote), port.mbps);
    }
  }
  return text.append(kNameField).append(device.name);
}

DriverDevice decode_device(std::string_view text) {
  DriverDevice device;
  const size_t name = text.find(kNameField);
  if (name != std::string_view::npos)
    device.name = printable(text.substr(name + kNameField.size()));
  for (const std::string_view field : split_words(text.substr(0, name))) {
    decode_field(device, field);
  }
  return device;
}

}  // namespace ferry
