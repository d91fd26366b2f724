#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "runtime/topology/placement.hpp"
#include "tools/ferry/io/report_parts.hpp"
#include "tools/ferry/topo/views.hpp"

namespace ferry::cli {
namespace {

template <typename T>
Json value_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json value_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json gpu_json(const Gpu& gpu) {
  Json object;
  object["pci"] = gpu.pci.known() ? Json(to_string(gpu.pci)) : Json();
  object["numa"] = value_or_null(gpu.numa);
  object["partition"] = value_or_null(gpu.partition);
  object["vendor"] = to_string(gpu.vendor);
  object["device_id"] = gpu.device_id != 0 ? Json(fmt::format("{:04x}", gpu.device_id)) : Json();
  object["name"] = value_or_null(gpu.name);
  object["arch"] = gpu.gfx_version ? Json(gfx_name(*gpu.gfx_version)) : Json();
  object["compute_units"] = value_or_null(gpu.compute_units);
  object["memory_bytes"] = value_or_null(gpu.memory_bytes);
  object["cpus"] = value_or_null(gpu.cpus);
  object["host_link_mbps"] = value_or_null(gpu.host_link_mbps);
  object["kfd_node"] = value_or_null(gpu.kfd_node);
  object["kfd_cpu_node"] = value_or_null(gpu.kfd_cpu_node);
  object["gpu_id"] = gpu.gpu_id != 0 ? Json(gpu.gpu_id) : Json();
  object["render_minor"] = value_or_null(gpu.render_minor);
  // A string, since many JSON readers would round a 64-bit number.
  object["hive_id"] = gpu.hive_id ? Json(std::to_string(*gpu.hive_id)) : Json();
  object["host_engines"] = gpu.engines ? Json(gpu.engines->host) : Json();
  object["xgmi_engines"] = gpu.engines ? Json(gpu.engines->xgmi) : Json();
  object["queues_per_engine"] = gpu.engines ? value_or_null(gpu.engines->queues_each) : Json();
  object["sdma_version"] = value_or_null(gpu.sdma_version);
  return object;
}

Json link_json(size_t from, size_t to, const Placement& placement) {
  const Link& link = placement.link;
  Json object;
  object["from"] = from;
  object["to"] = to;
  object["kind"] = to_string(link.kind);
  object["path"] = to_string(link.path);
  object["bandwidth_mbps"] = value_or_null(link.mbps);
  object["bandwidth_is_nominal"] = link.nominal;
  object["weight"] = value_or_null(link.weight);
  object["engine_mask"] = link.engine_mask != 0 ? Json(link.engine_mask) : Json();
  object["engine"] = value_or_null(placement.engine);
  object["queue"] = placement.queue;
  object["route"] = placement.ring ? "ring" : "direct";
  object["reason"] = placement.reason;
  return object;
}

}  // namespace

std::string topology_json(const Topology& topology) {
  Json gpus = Json::array();
  Json links = Json::array();
  for (size_t from = 0; from < topology.gpus.size(); ++from) {
    gpus.push_back(gpu_json(topology.gpus[from]));
    const std::vector<Placement> placements = place_gpu(topology, from);
    for (size_t to = 0; to < placements.size(); ++to) {
      if (to != from) links.push_back(link_json(from, to, placements[to]));
    }
  }
  Json object;
  object["sources"] = topology.sources;
  object["notes"] = topology.notes;
  object["gpus"] = std::move(gpus);
  object["links"] = std::move(links);
  return object.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace ferry::cli
