// The PCI tree, NUMA locality and link matrices that hwloc knows, live or from XML.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "runtime/topology/driver.hpp"
#include "runtime/topology/model.hpp"

struct hwloc_topology;
struct hwloc_bitmap_s;

namespace ferry {

struct HwlocDeleter {
  void operator()(hwloc_topology* tree) const;
  void operator()(hwloc_bitmap_s* bitmap) const;
};
using HwlocTree = std::unique_ptr<hwloc_topology, HwlocDeleter>;
using HwlocBitmap = std::unique_ptr<hwloc_bitmap_s, HwlocDeleter>;

HwlocBitmap make_bitmap();

HwlocTree read_live_hwloc();
HwlocTree read_hwloc_xml(const std::filesystem::path& path);

// XML that also records `devices`, as infos of the machine. captured_devices() reads them back.
std::string export_hwloc_xml(hwloc_topology* tree, const std::vector<DriverDevice>& devices);
std::vector<DriverDevice> captured_devices(hwloc_topology* tree);

// The tree's GPUs and partitions, in PCI order, and their links.
Topology describe_hwloc(hwloc_topology* tree);

}  // namespace ferry
