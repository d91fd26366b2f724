// The GPUs and links in an hwloc tree.
#include <hwloc.h>

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "runtime/topology/hwloc_devices.hpp"
#include "runtime/topology/hwloc_source.hpp"

namespace ferry {
namespace {

std::optional<std::string_view> driver_info(const HwlocGpu& device, const char* key) {
  for (hwloc_obj_t listed : device.os_devices) {
    if (const char* value = hwloc_obj_get_info_by_name(listed, key)) return value;
  }
  return std::nullopt;
}

// The first of `keys` that has a value. hwloc 3 appends the unit to sizes.
std::optional<uint64_t> driver_number(const HwlocGpu& device,
                                      std::initializer_list<const char*> keys, int base = 10) {
  for (const char* key : keys) {
    std::string_view text = driver_info(device, key).value_or("");
    if (text.ends_with("KiB")) text.remove_suffix(3);
    const auto value = parse_number<uint64_t>(text, base);
    if (value && *value != 0) return value;
  }
  return std::nullopt;
}

std::string name_of(const HwlocGpu& device) {
  const auto model = driver_info(device, "GPUModel");
  if (model && !model->starts_with("gfx")) return printable(*model);
  const char* listed = hwloc_obj_get_info_by_name(device.package, "PCIDevice");
  return listed != nullptr ? printable(listed) : "";
}

// A device's node set may also hold GPU memory, HBM or CXL memory, which have a subtype.
std::optional<int> nearest_numa(hwloc_topology* tree, const hwloc_obj* ancestor) {
  std::vector<int> all;
  std::vector<int> ordinary;
  hwloc_obj_t node = nullptr;
  while ((node = hwloc_get_next_obj_by_type(tree, HWLOC_OBJ_NUMANODE, node)) != nullptr) {
    if (hwloc_bitmap_isset(ancestor->nodeset, node->os_index) == 0) continue;
    all.push_back(node->os_index);
    if (node->subtype == nullptr || std::string_view(node->subtype) == "DRAM") {
      ordinary.push_back(node->os_index);
    }
  }
  const std::vector<int>& nodes = ordinary.empty() ? all : ordinary;
  return nodes.size() == 1 ? std::optional(nodes[0]) : std::nullopt;
}

std::string list_of(hwloc_const_bitmap_t bitmap) {
  std::string text(std::max(hwloc_bitmap_list_snprintf(nullptr, 0, bitmap), 0), '\0');
  hwloc_bitmap_list_snprintf(text.data(), text.size() + 1, bitmap);
  return text;
}

Gpu read_hwloc_gpu(hwloc_topology* tree, const HwlocGpu& device) {
  const auto& pci = device.package->attr->pcidev;
  Gpu gpu;
  gpu.pci = address_of(device.package);
  gpu.partition = device.partition;
  gpu.vendor = static_cast<GpuVendor>(pci.vendor_id);
  gpu.device_id = pci.device_id;
  gpu.name = name_of(device);
  if (pci.linkspeed > 0 && pci.linkspeed < 1e6) {
    gpu.host_link_mbps = std::llround(pci.linkspeed * 1000);
  }
  if (const auto kib = driver_number(
          device, {"RSMIVRAMSize", "CUDAGlobalMemorySize", "OpenCLGlobalMemorySize"})) {
    gpu.memory_bytes = *kib << 10;
  }
  gpu.compute_units = driver_number(device, {"CUDAMultiProcessors", "OpenCLComputeUnits"});
  gpu.hive_id = driver_number(device, {"XGMIHiveID"}, 16);
  const hwloc_obj* ancestor = hwloc_get_non_io_ancestor_obj(tree, device.package);
  gpu.numa = nearest_numa(tree, ancestor);
  gpu.cpus = list_of(ancestor->cpuset);
  return gpu;
}

// A named matrix, whose objects are GPUs (or their OS devices), switches and CPU packages.
class Matrix {
 public:
  Matrix(hwloc_topology* tree, const char* name) : tree_(tree) {
    unsigned count = 1;
    if (hwloc_distances_get_by_name(tree, name, &count, &matrix_, 0) != 0 || count == 0) {
      matrix_ = nullptr;
    }
  }
  ~Matrix() {
    if (matrix_ != nullptr) hwloc_distances_release(tree_, matrix_);
  }
  Matrix(const Matrix&) = delete;
  Matrix& operator=(const Matrix&) = delete;

  size_t size() const { return matrix_ != nullptr ? matrix_->nbobjs : 0; }
  uint64_t at(size_t from, size_t to) const { return matrix_->values[from * size() + to]; }

  const hwloc_obj* object(size_t index) const {
    const hwloc_obj* entry = matrix_->objs[index];
    return entry->type == HWLOC_OBJ_OS_DEVICE ? entry->parent : entry;
  }

  // The rows and columns of two devices, if the matrix has both.
  std::optional<std::pair<size_t, size_t>> find(const HwlocGpu& from, const HwlocGpu& to) const {
    const std::pair cell(index_of(from), index_of(to));
    return std::max(cell.first, cell.second) < size() ? std::optional(cell) : std::nullopt;
  }

 private:
  // A partition that has no row takes its package's.
  size_t index_of(const HwlocGpu& device) const {
    size_t of_package = size();
    for (size_t index = 0; index < size(); ++index) {
      if (std::ranges::count(device.os_devices, matrix_->objs[index]) != 0) return index;
      if (object(index) == device.package) of_package = std::min(of_package, index);
    }
    return of_package;
  }

  hwloc_topology* tree_;
  hwloc_distances_s* matrix_ = nullptr;
};

Link read_nvlink(const Matrix& matrix, size_t from, size_t to) {
  if (matrix.at(from, to) != 0) return {LinkKind::kNvlink, LinkPath::kDirect, matrix.at(from, to)};
  uint64_t switched = 0;
  bool leaves = false;
  bool arrives = false;
  for (size_t via = 0; via < matrix.size(); ++via) {
    const hwloc_obj* object = matrix.object(via);
    if (is_gpu(object)) continue;
    leaves |= matrix.at(from, via) != 0;
    arrives |= matrix.at(via, to) != 0;
    switched += std::min(matrix.at(from, via), matrix.at(via, to));
  }
  if (switched != 0) return {LinkKind::kNvlink, LinkPath::kSwitched, switched};
  // The matrix does not record how switches, or CPUs, are joined to each other.
  return {leaves && arrives ? LinkKind::kUnknown : LinkKind::kPcie};
}

class LinkReader {
 public:
  explicit LinkReader(hwloc_topology* tree)
      : nvlink_(tree, "NVLinkBandwidth"), xgmi_(tree, "XGMIBandwidth"), hops_(tree, "XGMIHops") {}

  Link read(const HwlocGpu& from, const HwlocGpu& to, const Gpu& a, const Gpu& b) const {
    if (from.package == to.package && a.vendor == GpuVendor::kAmd) {
      return {LinkKind::kXgmi, LinkPath::kSamePackage};
    }
    // MIG instances have no NVLinks, whatever their package has.
    if (a.vendor == GpuVendor::kNvidia && (from.partition || to.partition)) return {};
    if (const auto cell = nvlink_.find(from, to)) {
      return read_nvlink(nvlink_, cell->first, cell->second);
    }
    const auto bandwidth_cell = xgmi_.find(from, to);
    const auto hops_cell = hops_.find(from, to);
    const uint64_t mbps =
        bandwidth_cell ? xgmi_.at(bandwidth_cell->first, bandwidth_cell->second) : 0;
    const uint64_t hops = hops_cell ? hops_.at(hops_cell->first, hops_cell->second) : 0;
    const bool in_hives = a.hive_id && b.hive_id;
    if (mbps == 0 && hops == 0 && !(in_hives && a.hive_id == b.hive_id)) {
      return {bandwidth_cell || hops_cell || in_hives ? LinkKind::kPcie : LinkKind::kUnknown};
    }
    // ROCm SMI reports one hop for indirect peers too, so one hop proves nothing, and hwloc enters
    // the same bandwidth for every link.
    constexpr uint64_t kFixedMbps = 100000;
    Link link{LinkKind::kXgmi, hops > 1 ? LinkPath::kIndirect : LinkPath::kUnknown};
    if (mbps != 0) link.mbps = mbps;
    link.nominal = mbps == kFixedMbps;
    return link;
  }

 private:
  Matrix nvlink_;
  Matrix xgmi_;
  Matrix hops_;
};

}  // namespace

Topology describe_hwloc(hwloc_topology* tree) {
  const std::vector<HwlocGpu> devices = list_gpus(tree);
  if (devices.size() > kMaxGpus) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "the topology has {} GPUs; the limit is {}", devices.size(),
         kMaxGpus);
  }

  Topology topology;
  for (const HwlocGpu& device : devices) topology.gpus.push_back(read_hwloc_gpu(tree, device));
  topology.links.resize(devices.size() * devices.size());
  const LinkReader reader(tree);
  for (size_t from = 0; from < devices.size(); ++from) {
    for (size_t to = 0; to < devices.size(); ++to) {
      if (from == to) continue;
      topology.link(from, to) =
          reader.read(devices[from], devices[to], topology.gpus[from], topology.gpus[to]);
    }
  }
  return topology;
}

}  // namespace ferry
