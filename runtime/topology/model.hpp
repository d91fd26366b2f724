// What Ferry knows about a machine's GPUs and the links between them. A value that no source
// states is empty (or kUnknown), never a guess.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferry {

inline constexpr size_t kMaxGpus = 256;

// All zero means unknown: that address belongs to the host bridge.
struct PciAddress {
  uint32_t domain = 0;
  uint32_t bus = 0;
  uint32_t device = 0;
  uint32_t function = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that the comparison is made with.
  auto operator<=>(const PciAddress&) const = default;
  bool known() const { return *this != PciAddress{}; }
  PciAddress function_zero() const { return {domain, bus, device, 0}; }
};

std::string to_string(const PciAddress& address);  // 0000:05:00.0
std::optional<PciAddress> parse_pci_address(std::string_view text);

// The values are PCI vendor ids.
enum class GpuVendor : uint16_t { kAmd = 0x1002, kNvidia = 0x10de };

// An AMD GPU's copy engines. The host-facing ones have the low ids.
struct SdmaEngines {
  int host = 0;
  int xgmi = 0;
  std::optional<int> queues_each;
};

// One device, or one partition of a device.
struct Gpu {
  PciAddress pci;                // The package's address, which its partitions share.
  std::optional<int> partition;  // Empty for a whole device.
  GpuVendor vendor = GpuVendor::kAmd;
  uint32_t device_id = 0;
  std::string name;  // Valid UTF-8, with no control characters.
  std::optional<uint64_t> memory_bytes;
  std::optional<int> compute_units;

  std::optional<int> numa;                 // OS index of the one nearest NUMA node.
  std::string cpus;                        // The nearest CPUs, as "0-63,128-191".
  std::optional<uint64_t> host_link_mbps;  // MB/s each way, raw.

  std::optional<int> kfd_node;
  std::optional<int> kfd_cpu_node;  // In KFD's numbering, which need not be the OS's.
  uint32_t gpu_id = 0;              // KFD's, or 0.
  std::optional<int> gfx_version;   // 90402 is gfx942.
  std::optional<uint64_t> hive_id;
  std::optional<int> socket;  // xgmi_physical_id
  std::optional<int> render_minor;
  std::optional<SdmaEngines> engines;
  std::string sdma_version;
};

enum class LinkKind { kUnknown, kPcie, kXgmi, kNvlink };

// What lies between the two ends of an xGMI or NVLink link.
enum class LinkPath { kUnknown, kSamePackage, kDirect, kSwitched, kIndirect };

// One direction between two GPUs.
struct Link {
  LinkKind kind = LinkKind::kUnknown;
  LinkPath path = LinkPath::kUnknown;
  std::optional<uint64_t> mbps;  // MB/s, raw. A switched link shares it with the other peers.
  bool nominal = false;          // The source prints this bandwidth whatever the hardware is.
  bool peer_dma = true;          // False where the driver says that peers cannot copy over it.
  std::optional<int> weight;     // KFD's.
  uint64_t engine_mask = 0;      // The engines that KFD recommends; bit e is engine e.
};

std::string_view to_string(GpuVendor vendor);
std::string_view to_string(LinkKind kind);
std::string_view to_string(LinkPath path);
std::string gfx_name(int gfx_version);

// A device as its driver names it, which no *_VISIBLE_DEVICES setting changes.
struct DeviceAddress {
  PciAddress pci;       // The function may be a partition number.
  uint32_t gpu_id = 0;  // KFD's, or 0.

  bool operator==(const DeviceAddress&) const = default;
};

struct Topology {
  std::vector<Gpu> gpus;             // In KFD node order, then PCI order.
  std::vector<Link> links;           // Row `from`, column `to`; the diagonal says nothing.
  std::vector<std::string> sources;  // "hwloc", "kfd", "libdrm", "nvml", "built-in"
  std::vector<std::string> notes;    // What was left out, and why.

  const Link& link(size_t from, size_t to) const { return links.at(from * gpus.size() + to); }
  Link& link(size_t from, size_t to) { return links.at(from * gpus.size() + to); }

  // The index of a device in `gpus`.
  std::optional<size_t> find(const DeviceAddress& device) const;
};

}  // namespace ferry
