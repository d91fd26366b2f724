#include <algorithm>
#include <array>
#include <set>

#include "base/error.hpp"
#include "runtime/topology/sources.hpp"

namespace ferry {
namespace {

// One GPU, and where each source has it.
struct Entry {
  Gpu gpu;
  std::optional<size_t> in_kfd;
  std::optional<size_t> in_hwloc;
  const DriverDevice* device = nullptr;
};

template <typename T>
void fill(std::optional<T>& known, const std::optional<T>& other) {
  if (!known) known = other;
}

// For sources that have only ids: sysfs, and XML from a machine without a name database.
std::string name_from_id(const Gpu& gpu) {
  struct Part {
    GpuVendor vendor;
    uint32_t device_id;
    const char* name;
  };
  constexpr std::array<Part, 12> kParts = {{{GpuVendor::kAmd, 0x738c, "AMD Instinct MI100"},
                                            {GpuVendor::kAmd, 0x7408, "AMD Instinct MI250X"},
                                            {GpuVendor::kAmd, 0x740c, "AMD Instinct MI250X/MI250"},
                                            {GpuVendor::kAmd, 0x740f, "AMD Instinct MI210"},
                                            {GpuVendor::kAmd, 0x74a0, "AMD Instinct MI300A"},
                                            {GpuVendor::kAmd, 0x74a1, "AMD Instinct MI300X"},
                                            {GpuVendor::kAmd, 0x74a2, "AMD Instinct MI308X"},
                                            {GpuVendor::kAmd, 0x74a5, "AMD Instinct MI325X"},
                                            {GpuVendor::kAmd, 0x75a0, "AMD Instinct MI350X"},
                                            {GpuVendor::kAmd, 0x75a3, "AMD Instinct MI355X"},
                                            {GpuVendor::kNvidia, 0x2330, "NVIDIA H100 SXM"},
                                            {GpuVendor::kNvidia, 0x2335, "NVIDIA H200 SXM"}}};
  for (const Part& part : kParts) {
    if (part.vendor == gpu.vendor && part.device_id == gpu.device_id) return part.name;
  }
  return "";
}

void add_hwloc_facts(Gpu& gpu, const Gpu& package) {
  gpu.name = package.name;
  gpu.numa = package.numa;
  gpu.cpus = package.cpus;
  if (gpu.device_id == 0) gpu.device_id = package.device_id;
  fill(gpu.host_link_mbps, package.host_link_mbps);
  if (gpu.partition == package.partition) {
    fill(gpu.memory_bytes, package.memory_bytes);
    fill(gpu.compute_units, package.compute_units);
  }
}

void add_driver_facts(Gpu& gpu, const DriverDevice& device) {
  // libdrm gives a part that is missing from its list a generic name.
  const bool generic = device.name == "AMD Radeon Graphics" && !name_from_id(gpu).empty();
  if (!device.name.empty() && !generic) gpu.name = device.name;
  if (!gpu.memory_bytes && device.memory_bytes != 0) gpu.memory_bytes = device.memory_bytes;
  // sysfs gives the present PCIe speed, which drops while a GPU idles.
  if (device.host_link_mbps != 0) gpu.host_link_mbps = device.host_link_mbps;
  gpu.sdma_version = device.sdma_version;
  fill(gpu.numa, device.numa);
}

std::vector<Entry> driver_entries(const Topology& kfd, const std::vector<DriverDevice>& devices) {
  std::vector<Entry> entries;
  for (size_t i = 0; i < kfd.gpus.size(); ++i) {
    const auto device = std::ranges::find_if(devices, [&](const DriverDevice& candidate) {
      return candidate.vendor == GpuVendor::kAmd &&
             candidate.render_minor == kfd.gpus[i].render_minor;
    });
    entries.push_back({kfd.gpus[i], i, {}, device != devices.end() ? &*device : nullptr});
  }
  for (const DriverDevice& device : devices) {
    if (device.vendor != GpuVendor::kNvidia) continue;
    const Gpu gpu{device.pci, device.mig_instance, device.vendor, device.device_id};
    entries.push_back({gpu, {}, {}, &device});
  }
  return entries;
}

// Where hwloc has the GPU: the same partition, or else the first of its package.
std::optional<size_t> find_in_hwloc(const Gpu& gpu, const Topology& pci) {
  std::optional<size_t> found;
  for (size_t i = 0; i < pci.gpus.size(); ++i) {
    const Gpu& other = pci.gpus[i];
    const bool same_part = gpu.device_id == 0 || gpu.device_id == other.device_id;
    if (gpu.vendor != other.vendor || gpu.pci != other.pci || !same_part) continue;
    if (!found || gpu.partition == other.partition) found = i;
  }
  return found;
}

// A container's PCI tree shows every GPU of the host, and its driver only the usable ones. So where
// a vendor's driver has spoken, its list stands.
void join_hwloc(std::vector<Entry>& entries, const Topology& pci, bool kfd_hides_nodes,
                std::vector<std::string>& notes) {
  std::set<GpuVendor> spoke;
  std::set<PciAddress> accounted_for;
  if (kfd_hides_nodes) spoke.insert(GpuVendor::kAmd);
  for (Entry& entry : entries) {
    spoke.insert(entry.gpu.vendor);
    entry.in_hwloc = find_in_hwloc(entry.gpu, pci);
    if (!entry.in_hwloc) continue;
    add_hwloc_facts(entry.gpu, pci.gpus[*entry.in_hwloc]);
    accounted_for.insert(entry.gpu.pci);
  }
  std::string left_out;
  for (size_t i = 0; i < pci.gpus.size(); ++i) {
    const Gpu& gpu = pci.gpus[i];
    if (!spoke.contains(gpu.vendor)) {
      entries.push_back({gpu, {}, i});
    } else if (accounted_for.insert(gpu.pci).second) {
      left_out += ' ' + to_string(gpu.pci);
    }
  }
  if (!left_out.empty()) {
    notes.push_back("PCI devices that the driver does not list are left out:" + left_out);
  }
  const auto strangers = std::ranges::count(entries, std::optional<size_t>(), &Entry::in_hwloc);
  if (strangers > 0) {
    notes.push_back(
        fmt::format("hwloc's PCI tree lacks {} of the GPUs, so their nearest CPUs are "
                    "unknown",
                    strangers));
  }
}

Link merge_link(const Entry& from, const Entry& to, const Topology& kfd, const Topology& pci) {
  Link link;
  if (from.in_kfd && to.in_kfd) link = kfd.link(*from.in_kfd, *to.in_kfd);
  if (link.kind == LinkKind::kUnknown && from.device != nullptr && to.device != nullptr) {
    link = nvlink_between(*from.device, *to.device);
  }
  if (!from.in_hwloc || !to.in_hwloc || from.in_hwloc == to.in_hwloc) return link;
  const Link& other = pci.link(*from.in_hwloc, *to.in_hwloc);
  if (link.kind == LinkKind::kUnknown) return other;
  if (link.kind == other.kind && !other.nominal) fill(link.mbps, other.mbps);
  return link;
}

std::vector<std::string> source_names(const TopologySources& sources) {
  const auto has_device_of = [&](GpuVendor vendor) {
    return std::ranges::count(sources.devices, vendor, &DriverDevice::vendor) > 0;
  };
  std::vector<std::string> names;
  if (sources.hwloc) names.emplace_back("hwloc");
  if (sources.kfd) names.emplace_back("kfd");
  if (has_device_of(GpuVendor::kAmd)) names.emplace_back("libdrm");
  if (has_device_of(GpuVendor::kNvidia)) names.emplace_back("nvml");
  return names;
}

}  // namespace

Topology merge_sources(const TopologySources& sources) {
  const Topology pci = sources.hwloc ? describe_hwloc(sources.hwloc.get()) : Topology{};
  const auto is_pci_device = [&](const PciAddress& address) {
    return std::ranges::count(pci.gpus, address, &Gpu::pci) > 0;
  };
  const Topology kfd = sources.kfd ? describe_kfd(*sources.kfd, is_pci_device) : Topology{};

  Topology topology{.sources = source_names(sources), .notes = sources.notes};
  topology.notes.insert(topology.notes.end(), kfd.notes.begin(), kfd.notes.end());
  std::vector<Entry> entries = driver_entries(kfd, sources.devices);
  if (sources.hwloc) {
    join_hwloc(entries, pci, sources.kfd && !sources.kfd->hidden.empty(), topology.notes);
  }
  if (entries.size() > kMaxGpus) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "the topology has {} GPUs; the limit is {}", entries.size(),
         kMaxGpus);
  }
  std::ranges::stable_sort(entries.begin() + kfd.gpus.size(), entries.end(), {},
                           [](const Entry& entry) { return entry.gpu.pci; });

  for (Entry& entry : entries) {
    if (entry.device != nullptr) add_driver_facts(entry.gpu, *entry.device);
    if (entry.gpu.name.empty()) entry.gpu.name = name_from_id(entry.gpu);
    topology.gpus.push_back(entry.gpu);
  }
  for (const Entry& from : entries) {
    for (const Entry& to : entries) {
      topology.links.push_back(&from == &to ? Link{} : merge_link(from, to, kfd, pci));
    }
  }
  return topology;
}

}  // namespace ferry
