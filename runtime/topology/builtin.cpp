#include <array>

#include "base/error.hpp"
#include "base/text.hpp"
#include "runtime/topology/placement.hpp"
#include "runtime/topology/sources.hpp"

namespace ferry {
namespace {

// Eight unpartitioned MI300X in a full xGMI mesh, four on each of two CPU sockets. GPU i sits in
// socket i of the board; the PCI addresses are typical ones.
Topology mi300x() {
  constexpr std::array<uint32_t, 8> kBuses = {0x05, 0x27, 0x47, 0x65, 0x85, 0xa7, 0xc7, 0xe5};
  constexpr int kGpus = kBuses.size();
  Topology topology{.sources = {"built-in"}};
  for (int from = 0; from < kGpus; ++from) {
    Gpu& gpu = topology.gpus.emplace_back();
    gpu.pci = {0, kBuses[from], 0, 0};
    gpu.device_id = 0x74a1;
    gpu.name = "AMD Instinct MI300X";
    gpu.memory_bytes = uint64_t{192} << 30;
    gpu.compute_units = 304;
    gpu.numa = from / 4;
    gpu.host_link_mbps = 64000;
    gpu.gfx_version = 90402;
    gpu.socket = from;
    gpu.engines = SdmaEngines{.host = 2, .xgmi = 14, .queues_each = 8};
    for (int to = 0; to < kGpus; ++to) {
      Link& link = topology.links.emplace_back();
      if (const auto engine = engine_for_sockets(from, to)) {
        link = {.kind = LinkKind::kXgmi,
                .path = LinkPath::kDirect,
                .mbps = 64000,
                .weight = 15,
                .engine_mask = uint64_t{1} << *engine};
      }
    }
  }
  return topology;
}

}  // namespace

Topology builtin_topology(const std::string& name) {
  if (name != "mi300x") {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "there is no built-in machine '{}'; the choice is mi300x",
         printable(name));
  }
  return mi300x();
}

}  // namespace ferry
