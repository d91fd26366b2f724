// The three ways in which `ferry topo` shows a topology, and the wording that they share.
#pragma once

#include <string>
#include <vector>

#include "runtime/topology/model.hpp"

namespace ferry::cli {

std::string topology_text(const Topology& topology);
std::string topology_json(const Topology& topology);
std::string topology_svg(const Topology& topology);

// "8 GPUs (sources: hwloc, kfd)"
std::string describe_machine(const Topology& topology);

// "xGMI, direct, 64 GB/s"
std::string describe_link(const Link& link);

// A header, then a row for each GPU. A column that no GPU has a value for is left out, except NUMA.
using Table = std::vector<std::vector<std::string>>;
Table gpu_table(const Topology& topology);

// The widest cell of each column, in characters.
std::vector<size_t> column_widths(const Table& table);

}  // namespace ferry::cli
