// What the vendors' management libraries say about the live machine. Each is loaded at run time.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/topology/model.hpp"

namespace ferry {

// One active NVLink.
struct NvlinkPort {
  bool to_switch = false;
  PciAddress remote;  // Of a GPU; unknown for anything else.
  uint64_t mbps = 0;  // 0 if unknown.

  bool operator==(const NvlinkPort&) const = default;
};

// Zero and the empty string mean unknown.
struct DriverDevice {
  GpuVendor vendor = GpuVendor::kAmd;
  PciAddress pci;
  uint32_t device_id = 0;
  std::string name;
  uint64_t memory_bytes = 0;
  int render_minor = 0;  // AMD: names the partition.
  std::string sdma_version;
  std::optional<int> mig_instance;
  std::optional<int> numa;
  uint64_t host_link_mbps = 0;
  std::optional<std::vector<NvlinkPort>> nvlinks;

  bool operator==(const DriverDevice&) const = default;
};

// Each is empty where its library is missing or finds no driver.
std::vector<DriverDevice> query_nvml(const char* library = "libnvidia-ml.so.1");
std::optional<DriverDevice> query_libdrm(int render_minor);

// The link that two NVIDIA GPUs' ports amount to.
Link nvlink_between(const DriverDevice& from, const DriverDevice& to);

// A device as one line of text, which is how a capture keeps it.
std::string encode_device(const DriverDevice& device);
DriverDevice decode_device(std::string_view text);

}  // namespace ferry
