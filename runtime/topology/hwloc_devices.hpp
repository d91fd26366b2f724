// Which objects of an hwloc tree are GPUs, and which are partitions of one.
#pragma once

#include <optional>
#include <vector>

#include "runtime/topology/model.hpp"

struct hwloc_obj;
struct hwloc_topology;

namespace ferry {

// One device, or one partition of a device.
struct HwlocGpu {
  hwloc_obj* package;
  std::optional<int> partition;
  // What each of the drivers' libraries calls it. Management libraries come first: OpenCL calls an
  // AMD GPU by its architecture.
  std::vector<hwloc_obj*> os_devices;
};

bool is_gpu(const hwloc_obj* object);
PciAddress address_of(const hwloc_obj* device);

// In PCI order, and then in the order of partitions.
std::vector<HwlocGpu> list_gpus(hwloc_topology* tree);

}  // namespace ferry
