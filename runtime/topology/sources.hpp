// What each source says about a machine, before the sources are merged into one Topology.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/topology/driver.hpp"
#include "runtime/topology/hwloc_source.hpp"
#include "runtime/topology/kfd.hpp"
#include "runtime/topology/model.hpp"

namespace ferry {

struct TopologySources {
  HwlocTree hwloc;  // May be null.
  std::optional<KfdTree> kfd;
  std::vector<DriverDevice> devices;
  std::vector<std::string> notes;
};

// Joins the sources by PCI address.
Topology merge_sources(const TopologySources& sources);

// The description of a well-known machine.
Topology builtin_topology(const std::string& name);

}  // namespace ferry
