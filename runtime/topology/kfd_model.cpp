// What KFD's properties mean.
#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <map>

#include "runtime/topology/kfd.hpp"

namespace ferry {
namespace {

constexpr uint64_t kTypePcie = 2;
constexpr uint64_t kTypeXgmi = 11;
constexpr uint64_t kFlagNoPeerDma = 1 << 4;
constexpr int kWeightOfXgmiHop = 15;
constexpr int kMaxEnginesOfKind = 32;

std::optional<int> get_int(const KfdProperties& properties, std::string_view key,
                           int max = INT_MAX) {
  const auto value = properties.get(key, max);
  return value ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

// KFD writes 0 for what it does not know.
template <typename T>
std::optional<T> nonzero(std::optional<T> value) {
  return value == T{0} ? std::nullopt : value;
}

std::optional<SdmaEngines> read_engines(const KfdProperties& properties) {
  const SdmaEngines engines{
      get_int(properties, "num_sdma_engines", kMaxEnginesOfKind).value_or(0),
      get_int(properties, "num_sdma_xgmi_engines", kMaxEnginesOfKind).value_or(0),
      nonzero(get_int(properties, "num_sdma_queues_per_engine"))};
  return engines.host + engines.xgmi > 0 ? std::optional(engines) : std::nullopt;
}

Gpu read_gpu(const KfdNode& node) {
  const KfdProperties& properties = node.properties;
  Gpu gpu;
  gpu.pci = node.location();
  gpu.device_id = properties.get("device_id", UINT16_MAX).value_or(0);
  gpu.kfd_node = node.id;
  gpu.gpu_id = node.gpu_id;
  gpu.gfx_version = nonzero(get_int(properties, "gfx_target_version"));
  gpu.hive_id = nonzero(properties.get("hive_id"));
  gpu.socket = get_int(properties, "xgmi_physical_id");
  gpu.render_minor = nonzero(get_int(properties, "drm_render_minor"));
  gpu.engines = read_engines(properties);
  if (const auto simds = nonzero(get_int(properties, "simd_per_cu"))) {
    gpu.compute_units = properties.required("simd_count", INT_MAX) / *simds;
  }
  uint64_t memory = 0;
  for (const KfdProperties& bank : node.mem_banks) {
    const uint64_t heap = bank.get("heap_type").value_or(0);
    const bool frame_buffer = heap == 1 || heap == 2;
    if (frame_buffer) memory += bank.get("size_in_bytes").value_or(0);
  }
  if (memory != 0) gpu.memory_bytes = memory;
  return gpu;
}

// Partitions came with gfx940. On the parts before it, and on the graphics parts after it, a PCI
// function is a real one, such as a virtual function.
bool may_be_partitioned(const Gpu& gpu) {
  const int gfx = gpu.gfx_version.value_or(0);
  return gfx == 0 || (gfx >= 90400 && gfx < 100000) || gfx >= 120500;
}

bool is_copy_of(const Gpu& a, const Gpu& b) {
  if (a.pci != b.pci) return false;
  if (a.gpu_id != 0 && b.gpu_id != 0) return a.gpu_id == b.gpu_id;
  return a.render_minor == b.render_minor || !a.gfx_version || !may_be_partitioned(a);
}

// Moves partition numbers out of the PCI function. Kernels that give all partitions one address
// list them in order.
void number_partitions(std::vector<Gpu>& gpus,
                       const std::function<bool(const PciAddress&)>& is_pci_device) {
  std::map<PciAddress, std::vector<Gpu*>> packages;
  for (Gpu& gpu : gpus) {
    const bool real = gpu.pci.function != 0 && (!may_be_partitioned(gpu) || is_pci_device(gpu.pci));
    packages[real ? gpu.pci : gpu.pci.function_zero()].push_back(&gpu);
  }
  for (const auto& [package, members] : packages) {
    if (members.size() == 1 && members[0]->pci == package) continue;
    const bool numbered = members.front()->pci != package || members.back()->pci != package;
    for (size_t i = 0; i < members.size(); ++i) {
      members[i]->partition = numbered ? members[i]->pci.function : i;
      members[i]->pci = package;
    }
  }
}

Link read_link(const KfdProperties& properties, bool same_package, bool indirect) {
  const uint64_t type = properties.required("type");
  Link link;
  link.weight = nonzero(get_int(properties, "weight"));
  link.mbps = nonzero(properties.get("max_bandwidth"));
  link.engine_mask = properties.get("recommended_sdma_engine_id_mask").value_or(0);
  link.peer_dma = (properties.get("flags").value_or(0) & kFlagNoPeerDma) == 0;
  if (type == kTypePcie) link.kind = LinkKind::kPcie;
  if (type != kTypeXgmi) return link;

  link.kind = LinkKind::kXgmi;
  // Between partitions of two packages the weight is 41, which says nothing about hops.
  const int weight = link.weight.value_or(0);
  if (same_package) {
    link.path = LinkPath::kSamePackage;
  } else if (indirect || (weight > kWeightOfXgmiHop && weight % kWeightOfXgmiHop == 0)) {
    link.path = LinkPath::kIndirect;
  } else if (weight == kWeightOfXgmiHop) {
    link.path = LinkPath::kDirect;
  }
  return link;
}

// A link belongs to the node whose folder holds it. Links to hidden nodes are skipped.
void read_links(const KfdTree& tree, const KfdNode& node, size_t from, Topology& topology) {
  Gpu& gpu = topology.gpus[from];
  uint64_t nearest_weight = UINT64_MAX;
  // A direct link replaces an indirect one to the same peer.
  for (const auto* group : {&node.p2p_links, &node.io_links}) {
    const bool indirect = group == &node.p2p_links;
    for (const KfdProperties& properties : *group) {
      const auto target = static_cast<int>(properties.required("node_to", INT_MAX));
      const auto peer = std::ranges::find(topology.gpus, std::optional(target), &Gpu::kfd_node);
      if (peer != topology.gpus.end()) {
        topology.link(from, peer - topology.gpus.begin()) =
            read_link(properties, peer->pci == gpu.pci, indirect);
        continue;
      }
      const auto cpu = std::ranges::find(tree.nodes, target, &KfdNode::id);
      const uint64_t weight = properties.get("weight").value_or(0);
      if (!indirect && cpu != tree.nodes.end() && !cpu->is_gpu() && weight < nearest_weight) {
        nearest_weight = weight;
        gpu.kfd_cpu_node = target;
        gpu.host_link_mbps = nonzero(properties.get("max_bandwidth"));
      }
    }
  }
}

}  // namespace

Topology describe_kfd(const KfdTree& tree,
                      const std::function<bool(const PciAddress&)>& is_pci_device) {
  Topology topology;
  std::vector<const KfdNode*> nodes;
  for (const KfdNode& node : tree.nodes) {
    if (!node.is_gpu()) continue;
    Gpu gpu = read_gpu(node);
    if (std::ranges::any_of(topology.gpus,
                            [&](const Gpu& seen) { return is_copy_of(gpu, seen); })) {
      topology.notes.push_back(fmt::format("KFD node {} repeats the device at {} and is left out",
                                           node.id, to_string(gpu.pci)));
      continue;
    }
    topology.gpus.push_back(std::move(gpu));
    nodes.push_back(&node);
  }
  if (!tree.hidden.empty()) {
    std::string note = "KFD nodes that cannot be read, as in a container, are left out:";
    for (const int id : tree.hidden) note += fmt::format(" {}", id);
    topology.notes.push_back(note);
  }
  number_partitions(topology.gpus, is_pci_device);
  topology.links.resize(nodes.size() * nodes.size());
  for (size_t from = 0; from < nodes.size(); ++from) read_links(tree, *nodes[from], from, topology);
  return topology;
}

}  // namespace ferry
