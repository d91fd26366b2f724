#include "runtime/topology/binding.hpp"

#include <hwloc.h>

#include "runtime/topology/machine.hpp"
#include "runtime/topology/sources.hpp"

namespace ferry {
namespace {

// Null also where HWLOC_XMLFILE or the like has put another machine in this one's place.
hwloc_topology* live_tree() {
  hwloc_topology* tree = live_machine().sources->hwloc.get();
  return tree != nullptr && hwloc_topology_is_thissystem(tree) != 0 ? tree : nullptr;
}

const Gpu* live_gpu(const DeviceAddress& device) {
  if (!device.pci.known()) return nullptr;  // the host, for which no machine need be discovered
  const Topology& topology = live_machine().topology;
  const auto index = topology.find(device);
  return index ? &topology.gpus[*index] : nullptr;
}

HwlocBitmap nearest_cpus(hwloc_topology* tree, const Gpu& gpu) {
  HwlocBitmap cpus = make_bitmap();
  if (gpu.numa) {
    const hwloc_obj* node = hwloc_get_numanode_obj_by_os_index(tree, *gpu.numa);
    if (node != nullptr) hwloc_bitmap_copy(cpus.get(), node->cpuset);
  }
  if (!gpu.cpus.empty()) hwloc_bitmap_list_sscanf(cpus.get(), gpu.cpus.c_str());
  return cpus;
}

}  // namespace

bool bind_thread_near(const Gpu& gpu) {
  hwloc_topology* tree = live_tree();
  const HwlocBitmap cpus = make_bitmap();
  if (tree == nullptr || hwloc_get_cpubind(tree, cpus.get(), HWLOC_CPUBIND_THREAD) != 0) {
    return false;
  }
  hwloc_bitmap_and(cpus.get(), cpus.get(), nearest_cpus(tree, gpu).get());
  return hwloc_bitmap_iszero(cpus.get()) == 0 &&
         hwloc_set_cpubind(tree, cpus.get(), HWLOC_CPUBIND_THREAD) == 0;
}

bool bind_memory_near(const Gpu& gpu, void* address, size_t bytes) {
  hwloc_topology* tree = live_tree();
  if (tree == nullptr || !gpu.numa || bytes == 0 ||
      hwloc_bitmap_isset(hwloc_topology_get_allowed_nodeset(tree), *gpu.numa) == 0) {
    return false;
  }
  // A policy that the user has set, as with numactl, must include the node.
  const HwlocBitmap nodes = make_bitmap();
  hwloc_membind_policy_t policy = HWLOC_MEMBIND_DEFAULT;
  if (hwloc_get_membind(tree, nodes.get(), &policy,
                        HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET) == 0 &&
      policy == HWLOC_MEMBIND_BIND && hwloc_bitmap_isset(nodes.get(), *gpu.numa) == 0) {
    return false;
  }
  hwloc_bitmap_only(nodes.get(), *gpu.numa);
  return hwloc_set_area_membind(tree, address, bytes, nodes.get(), HWLOC_MEMBIND_BIND,
                                HWLOC_MEMBIND_BYNODESET) == 0;
}

bool bind_thread_near(const DeviceAddress& device) {
  const Gpu* gpu = live_gpu(device);
  return gpu != nullptr && bind_thread_near(*gpu);
}

bool bind_memory_near(const DeviceAddress& device, void* address, size_t bytes) {
  const Gpu* gpu = live_gpu(device);
  return gpu != nullptr && bind_memory_near(*gpu, address, bytes);
}

}  // namespace ferry
