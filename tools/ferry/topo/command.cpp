#include "tools/ferry/options.hpp"

#include "runtime/topology/machine.hpp"
#include "tools/common/failure.hpp"
#include "tools/ferry/io/atomic_file.hpp"
#include "tools/ferry/topo/views.hpp"

namespace ferry::cli {
namespace {

// The command that loads a capture again, run inside its folder.
std::string reload_command(const std::filesystem::path& directory) {
  std::string command = "ferry topo";
  if (std::filesystem::exists(directory / "hwloc.xml")) command += " --xml hwloc.xml";
  if (std::filesystem::exists(directory / "kfd")) command += " --kfd kfd";
  return command;
}

}  // namespace

int run_topo(const TopoOptions& options) {
  if (!options.svg.empty()) {
    std::error_code error;
    if (std::filesystem::equivalent(options.svg, options.xml, error)) {
      fail_usage("--svg would overwrite the input, {}", options.xml);
    }
    require_writable(options.svg);
  }
  const Machine machine = load_machine({options.xml, options.kfd, options.machine});
  const Topology& topology = machine.topology;
  if (!options.capture.empty()) capture_machine(machine, options.capture);
  if (!options.svg.empty()) write_file(options.svg, topology_svg(topology));

  fmt::print("{}", options.json ? topology_json(topology) : topology_text(topology));
  if (!options.capture.empty() && !options.json) {
    fmt::print("\nCaptured in {}. To load it, run in that folder: {}\n", options.capture,
               reload_command(options.capture));
  }
  return 0;
}

}  // namespace ferry::cli
