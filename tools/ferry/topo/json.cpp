#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "runtime/topology/placement.hpp"
#include "tools/ferry/topo/views.hpp"

namespace ferry {
namespace {

using Json = nlohmann::ordered_json;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json gpu_json(const Gpu& gpu) {
  Json json;
  json["pci"] = gpu.pci.known() ? Json(to_string(gpu.pci)) : Json();
  json["numa"] = or_null(gpu.numa);
  json["partition"] = or_null(gpu.partition);
  json["vendor"] = to_string(gpu.vendor);
  json["device_id"] = gpu.device_id != 0 ? Json(fmt::format("{:04x}", gpu.device_id)) : Json();
  json["name"] = or_null(gpu.name);
  json["arch"] = gpu.gfx_version ? Json(gfx_name(*gpu.gfx_version)) : Json();
  json["compute_units"] = or_null(gpu.compute_units);
  json["memory_bytes"] = or_null(gpu.memory_bytes);
  json["cpus"] = or_null(gpu.cpus);
  json["host_link_mbps"] = or_null(gpu.host_link_mbps);
  json["kfd_node"] = or_null(gpu.kfd_node);
  json["kfd_cpu_node"] = or_null(gpu.kfd_cpu_node);
  json["gpu_id"] = gpu.gpu_id != 0 ? Json(gpu.gpu_id) : Json();
  json["render_minor"] = or_null(gpu.render_minor);
  // A string, since many JSON readers would round a 64-bit number.
  json["hive_id"] = gpu.hive_id ? Json(std::to_string(*gpu.hive_id)) : Json();
  json["host_engines"] = gpu.engines ? Json(gpu.engines->host) : Json();
  json["xgmi_engines"] = gpu.engines ? Json(gpu.engines->xgmi) : Json();
  json["queues_per_engine"] = gpu.engines ? or_null(gpu.engines->queues_each) : Json();
  json["sdma_version"] = or_null(gpu.sdma_version);
  return json;
}

Json link_json(size_t from, size_t to, const Placement& placement) {
  const Link& link = placement.link;
  Json json;
  json["from"] = from;
  json["to"] = to;
  json["kind"] = to_string(link.kind);
  json["path"] = to_string(link.path);
  json["bandwidth_mbps"] = or_null(link.mbps);
  json["bandwidth_is_nominal"] = link.nominal;
  json["weight"] = or_null(link.weight);
  json["engine_mask"] = link.engine_mask != 0 ? Json(link.engine_mask) : Json();
  json["engine"] = or_null(placement.engine);
  json["queue"] = placement.queue;
  json["route"] = placement.ring ? "ring" : "direct";
  json["reason"] = placement.reason;
  return json;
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
  Json json;
  json["sources"] = topology.sources;
  json["notes"] = topology.notes;
  json["gpus"] = std::move(gpus);
  json["links"] = std::move(links);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace ferry
