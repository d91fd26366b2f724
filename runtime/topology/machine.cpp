#include "runtime/topology/machine.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/file.hpp"
#include "runtime/topology/sources.hpp"

namespace ferry {
namespace {

namespace fs = std::filesystem;

Machine make_machine(TopologySources sources) {
  Topology topology = merge_sources(sources);
  return {std::move(topology), std::make_shared<const TopologySources>(std::move(sources))};
}

Machine discover() {
  TopologySources sources;
  try {
    sources.hwloc = read_live_hwloc();
  } catch (const Error& error) {
    sources.notes.emplace_back(error.what());
  }
  sources.devices = query_nvml();
  try {
    sources.kfd = read_live_kfd_tree();
    for (const Gpu& gpu : merge_sources(sources).gpus) {
      if (!gpu.render_minor) continue;
      if (auto device = query_libdrm(*gpu.render_minor)) sources.devices.push_back(*device);
    }
  } catch (const Error& error) {
    sources.kfd.reset();
    sources.notes.emplace_back(error.what());
  }
  return make_machine(std::move(sources));
}

// Files of two different machines would join into one that does not exist.
void check_same_machine(const Machine& machine, const MachineSpec& spec) {
  const Topology pci = describe_hwloc(machine.sources->hwloc.get());
  const auto in_kfd = [](const Gpu& gpu) { return gpu.kfd_node.has_value(); };
  const auto in_both = [&](const Gpu& gpu) {
    return in_kfd(gpu) && std::ranges::any_of(pci.gpus, [&](const Gpu& package) {
             return package.pci == gpu.pci && package.vendor == gpu.vendor &&
                    package.device_id == gpu.device_id;
           });
  };
  const std::vector<Gpu>& gpus = machine.topology.gpus;
  if (!pci.gpus.empty() && std::ranges::any_of(gpus, in_kfd) &&
      std::ranges::none_of(gpus, in_both)) {
    fail(FERRY_ERROR_INVALID_ARGUMENT,
         "{} and {} have no GPU in common, so they describe different machines", spec.xml,
         spec.kfd);
  }
}

void write_capture(const TopologySources& sources, const fs::path& directory) {
  if (sources.hwloc) {
    write_text_file(directory / "hwloc.xml",
                    export_hwloc_xml(sources.hwloc.get(), sources.devices));
  }
  if (sources.kfd) write_kfd_tree(*sources.kfd, directory / "kfd");
}

}  // namespace

Machine load_machine(const MachineSpec& spec) {
  const bool from_files = !spec.xml.empty() || !spec.kfd.empty();
  if (!spec.builtin.empty()) {
    if (from_files) {
      fail(FERRY_ERROR_INVALID_ARGUMENT,
           "a built-in machine cannot be joined with an XML file or a KFD folder");
    }
    return {builtin_topology(spec.builtin), nullptr};
  }
  if (!from_files) return live_machine();

  TopologySources sources;
  if (!spec.xml.empty()) {
    sources.hwloc = read_hwloc_xml(spec.xml);
    sources.devices = captured_devices(sources.hwloc.get());
  }
  if (!spec.kfd.empty()) sources.kfd = read_kfd_tree(spec.kfd);
  Machine machine = make_machine(std::move(sources));
  if (!spec.xml.empty() && !spec.kfd.empty()) check_same_machine(machine, spec);
  return machine;
}

const Machine& live_machine() {
  // Never destroyed, since a thread may still bind itself while the process exits.
  static const Machine& machine = *new Machine(discover());
  return machine;
}

void capture_machine(const Machine& machine, const fs::path& directory) {
  if (!machine.sources) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "a built-in machine needs no capture; load it by name");
  }
  std::error_code error;
  if (fs::exists(directory, error) &&
      !(fs::is_directory(directory, error) && fs::is_empty(directory, error))) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} exists and is not an empty folder", directory.string());
  }
  // The draft lies inside, since the folder itself may be a mount point or the working directory.
  const fs::path draft = directory / "unfinished";
  const bool created = fs::create_directory(directory, error);
  if (!error) fs::create_directory(draft, error);
  if (error) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "cannot write to {}: {}", directory.string(),
         error.message());
  }
  try {
    write_capture(*machine.sources, draft);
    for (const char* part : {"hwloc.xml", "kfd"}) {
      if (fs::exists(draft / part)) fs::rename(draft / part, directory / part);
    }
    fs::remove(draft);
  } catch (...) {
    fs::remove_all(draft, error);
    if (created) fs::remove(directory, error);
    throw;
  }
}

}  // namespace ferry
