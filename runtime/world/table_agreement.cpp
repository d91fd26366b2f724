#include "runtime/world/table_agreement.hpp"

namespace ferry {
namespace {

Setup setup_of(const World& world) {
  const Roster& roster = world.roster;
  const auto shares = [&](const Member& member) {
    return std::ranges::count_if(roster.members, [&](const Member& other) {
             return other.shares_device(member);
           }) > 1;
  };
  return {
      world.device.traits().architecture, roster.ranks(),
      peers_of(roster.ranks(), roster.passive_peers, std::ranges::any_of(roster.members, shares))};
}

}  // namespace

Chooser agree_on_table(const World& world, Bootstrap& bootstrap, const char* given_path,
                       bool trials) {
  // Entries are measured on one node, and say nothing of a network.
  const std::string path = world.roster.nodes.several() ? "" : table_path(given_path);
  Chooser chooser(setup_of(world), path, read_table(path));
  if (trials) chooser.hold_trials();

  struct Summary {
    uint64_t digest, entries, trials;
  };
  const std::vector<Summary> all =
      bootstrap.all_gather(BootstrapStep::kCreateWorld,
                           Summary{chooser.digest(), chooser.entries().size(), trials ? 1U : 0U});
  for (size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank].trials != all[0].trials) {
      fail(FERRY_ERROR_MISMATCH, "ranks 0 and {} disagree on the setting trials", rank);
    }
    if (all[rank].digest == all[0].digest) continue;
    fail(FERRY_ERROR_MISMATCH,
         "ranks disagree on the tuning table: the {} entries that rank 0 finds for this world "
         "differ from the {} of rank {}; rank {} reads {}",
         all[0].entries, all[rank].entries, rank, world.roster.rank,
         path.empty() ? "no table" : "'" + path + "'");
  }
  if (!path.empty()) {
    world.log.write(LogLevel::kInfo, fmt::format("tuning table '{}'; entries for this world: {}",
                                                 path, chooser.entries().size()));
  }
  return chooser;
}

}  // namespace ferry
