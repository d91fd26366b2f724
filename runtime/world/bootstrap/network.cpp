#include "runtime/world/bootstrap/network.hpp"

#include <sys/stat.h>

#include "base/digest.hpp"
#include "base/file.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "engines/modules.hpp"
#include "runtime/world/bootstrap/records.hpp"

namespace ferry {
namespace {

// Malformed settings are reported later, once the ranks have met and all can hear of it.
std::string node_setting(const ferry_world_options& options) {
  try {
    return Settings(or_empty(options.settings)).take("node").value_or("");
  } catch (const Error&) {
    return {};
  }
}

const NetworkModule& usable_module(const ferry_world_options& options) {
  if (options.mpi_family == nullptr) {
    fail(FERRY_ERROR_UNSUPPORTED,
         "its options have no MPI communicator; ferry_mpi_options() of <ferry/mpi.h> gives one");
  }
  try {
    const auto& module = *static_cast<const NetworkModule*>(load_module("mpi", "ferry_network"));
    module.require_usable(options);
    return module;
  } catch (const Error& error) {
    fail(error.status(), "the mpi module is unavailable: {}", error.what());
  }
}

}  // namespace

uint64_t machine_identity() {
  const std::optional<std::string> boot = read_file("/proc/sys/kernel/random/boot_id", SIZE_MAX);
  // A machine may have no such file, but a rank that only lacks the means would seem to be
  // elsewhere.
  if (!boot && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) {
    fail_errno("cannot identify the machine");
  }
  return digest_of(boot.value_or(""));
}

uint64_t node_identity(const ferry_world_options& options) {
  struct stat space {};
  stat("/proc/self/ns/net", &space);
  Digest digest;
  digest.add(machine_identity(), space.st_ino, digest_of(node_setting(options)));
  return digest.value();
}

std::shared_ptr<Network> connect_nodes(const ferry_world_options& options, const Nodes& nodes,
                                       const std::function<void()>& prepare) {
  const NetworkModule* module = nullptr;
  std::vector<int> peers;
  const auto get_ready = [&](BootstrapRecord&) {
    module = &usable_module(options);
    peers = nodes.ranks_off(nodes.of(options.rank), options.ranks);
    prepare();
  };
  gather_records(options, get_ready, [&](int rank, const char* reason) {
    return fmt::format(
        "ranks 0 and {} are on different nodes (machines or network namespaces), and rank {} "
        "cannot reach other nodes: {}",
        nodes.lowest_on(1), rank, reason);
  });
  return module->open(options, peers);
}

}  // namespace ferry
