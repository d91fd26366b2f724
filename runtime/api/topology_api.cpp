#include <ferry/topology.h>

#include <memory>

#include "base/text.hpp"
#include "runtime/api/guard.hpp"
#include "runtime/topology/machine.hpp"
#include "runtime/topology/placement.hpp"

struct ferry_topology {
  ferry::Machine machine;
  std::vector<std::string> addresses;
  std::vector<std::vector<ferry::Placement>> placements;
};

namespace ferry {
namespace {

size_t gpu_index(const ferry_topology* topology, int32_t gpu) {
  const size_t count = required(topology, "topology").machine.topology.gpus.size();
  if (gpu < 0 || static_cast<size_t>(gpu) >= count) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "there is no GPU {}: the topology has {}", gpu, count);
  }
  return gpu;
}

int64_t or_unknown(std::optional<uint64_t> value) {
  return value ? static_cast<int64_t>(*value) : FERRY_UNKNOWN;
}

static_assert(static_cast<int>(LinkKind::kUnknown) == FERRY_LINK_UNKNOWN &&
              static_cast<int>(LinkKind::kPcie) == FERRY_LINK_PCIE &&
              static_cast<int>(LinkKind::kXgmi) == FERRY_LINK_XGMI &&
              static_cast<int>(LinkKind::kNvlink) == FERRY_LINK_NVLINK);

}  // namespace
}  // namespace ferry

using namespace ferry;

ferry_status ferry_topology_load(const ferry_topology_options* options, ferry_topology** topology) {
  return guard([&] {
    required(topology, "topology") = nullptr;
    const auto given = read_optional_struct(options, "options");
    auto loaded = std::make_unique<ferry_topology>();
    loaded->machine =
        load_machine({or_empty(given.xml), or_empty(given.kfd), or_empty(given.machine)});
    const Topology& model = loaded->machine.topology;
    for (size_t gpu = 0; gpu < model.gpus.size(); ++gpu) {
      const PciAddress& pci = model.gpus[gpu].pci;
      loaded->addresses.push_back(pci.known() ? to_string(pci) : "");
      loaded->placements.push_back(place_gpu(model, gpu));
    }
    *topology = loaded.release();
  });
}

void ferry_topology_destroy(ferry_topology* topology) { delete topology; }

ferry_status ferry_topology_gpu_count(const ferry_topology* topology, int32_t* count) {
  return guard([&] {
    required(count, "count") = required(topology, "topology").machine.topology.gpus.size();
  });
}

ferry_status ferry_topology_get_gpu(const ferry_topology* topology, int32_t gpu,
                                    ferry_gpu_info* info) {
  return guard([&] {
    const size_t index = gpu_index(topology, gpu);
    const Gpu& found = topology->machine.topology.gpus[index];
    const ferry_gpu_info value{
        .pci = topology->addresses[index].c_str(),
        .name = found.name.c_str(),
        .vendor_id = static_cast<int32_t>(found.vendor),
        .device_id = found.device_id != 0 ? static_cast<int32_t>(found.device_id) : FERRY_UNKNOWN,
        .partition = found.partition.value_or(FERRY_UNKNOWN),
        .numa = found.numa.value_or(FERRY_UNKNOWN),
        .compute_units = found.compute_units.value_or(FERRY_UNKNOWN),
        .engines = found.engines ? found.engines->host + found.engines->xgmi : FERRY_UNKNOWN,
        .memory_bytes = or_unknown(found.memory_bytes)};
    write_struct(info, value, "info");
  });
}

ferry_status ferry_topology_get_link(const ferry_topology* topology, int32_t from, int32_t to,
                                     ferry_link_info* info) {
  return guard([&] {
    const size_t row = gpu_index(topology, from);
    const Placement& placement = topology->placements[row][gpu_index(topology, to)];
    const ferry_link_info value{.kind = static_cast<int32_t>(placement.link.kind),
                                .engine = placement.engine.value_or(FERRY_UNKNOWN),
                                .queue = placement.queue,
                                .ring = placement.ring,
                                .bandwidth_mbps = or_unknown(placement.link.mbps),
                                .reason = placement.reason.c_str()};
    write_struct(info, value, "info");
  });
}

ferry_status ferry_topology_capture(const ferry_topology* topology, const char* directory) {
  return guard([&] {
    if (required(directory, "directory") == '\0') {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "directory is empty");
    }
    capture_machine(required(topology, "topology").machine, directory);
  });
}
