// The C entry point that joins a launcher's job.
#include <mutex>
#include <set>

#include "runtime/api/guard.hpp"
#include "runtime/world/launcher/launcher.hpp"

using namespace ferry;

namespace {

const char* keep(std::string text) {
  static std::mutex mutex;
  static auto* const kKept = new std::set<std::string>;  // may be read after static destructors
  const std::lock_guard lock(mutex);
  return kKept->insert(std::move(text)).first->c_str();
}

}  // namespace

ferry_status ferry_launcher_options(ferry_world_options* options, const char** launcher) {
  return guard([&] {
    ferry_world_options filled = read_struct(options, "options");
    if (filled.all_gather != nullptr) {
      fail(FERRY_ERROR_INVALID_ARGUMENT,
           "options->all_gather is set; ranks meet through it or through their launcher, not both");
    }
    const Launch launch = find_launch().value_or(Launch{nullptr, 0, 1, "alone"});
    filled.rank = launch.rank;
    filled.ranks = launch.ranks;
    filled.device = FERRY_DEVICE_BY_RANK;
    filled.rendezvous =
        keep(filled.rendezvous != nullptr ? launch.job + "/" + filled.rendezvous : launch.job);
    write_struct(options, filled, "options");
    if (launcher != nullptr) *launcher = launch.launcher;
  });
}
