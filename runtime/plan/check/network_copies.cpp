// The checker's rules for what crosses between nodes.
#include <algorithm>

#include "engines/network.hpp"
#include "runtime/plan/check/flaw.hpp"
#include "runtime/plan/check/well_formed.hpp"

namespace ferry {
namespace {

const Area& staging_at(const Plan& plan, const Place& place) {
  const Area& area = area_at(plan, place);
  require(place.area < Network::kTags, "a network copy uses an area that has no tag");
  require(area.space == Space::kStaging && area.pitch == area.rect.columns,
          "a network copy uses area {} of rank {}, which is not a dense one of the staging",
          place.area, place.rank);
  return area;
}

void check_ends(const Plan& plan, const NetworkCopy& copy) {
  const Area &to = staging_at(plan, copy.to), &from = staging_at(plan, copy.from);
  require(plan.nodes.apart(copy.to.rank, copy.from.rank),
          "a network copy of rank {} stays on its node", copy.from.rank);
  require(to.tensor == from.tensor && to.rect == from.rect && to.addend == from.addend,
          "the ends of a network copy from rank {} to rank {} differ", copy.from.rank,
          copy.to.rank);
}

}  // namespace

void require_sound_network_copies(const Plan& plan) {
  const size_t ranks = plan.ranks.size();
  std::vector<std::vector<NetworkCopy>> sent(ranks), received(ranks);  // by receiver
  for (int rank = 0; rank < std::ssize(plan.ranks); ++rank) {
    int copies = 0;
    const auto note = [&](const NetworkCopy& copy, const Place& own,
                          std::vector<std::vector<NetworkCopy>>& lists) {
      check_ends(plan, copy);
      require(own.rank == rank, "rank {} has an end of another rank's copy", rank);
      require(++copies <= kMaxNetworkCopies, "rank {} has more than {} copies", rank,
              kMaxNetworkCopies);
      lists[copy.to.rank].push_back(copy);
    };
    for (const QueuePlan& queue : plan.ranks[rank].queues) {
      for (const Step& step : queue.steps) {
        if (const auto* send = std::get_if<SendStep>(&step))
          note(send->copy, send->copy.from, sent);
        if (const auto* receive = std::get_if<ReceiveStep>(&step)) {
          note(receive->copy, receive->copy.to, received);
        }
      }
    }
  }

  std::vector<std::vector<const Area*>> brought(plan.nodes.count());
  for (int rank = 0; rank < std::ssize(plan.ranks); ++rank) {
    require(std::ranges::is_permutation(sent[rank], received[rank]),
            "rank {} does not receive the very copies that are sent to it", rank);
    std::vector<const Area*>& earlier = brought[plan.nodes.of(rank)];
    for (const NetworkCopy& copy : sent[rank]) {
      const Area& area = plan.area(copy.to);
      const auto repeats = [&](const Area* other) {
        return other->tensor == area.tensor && other->addend == area.addend &&
               other->rect.overlap(area.rect) > 0;
      };
      require(std::ranges::none_of(earlier, repeats),
              "what rank {} sends crosses to the node of rank {} twice", copy.from.rank, rank);
      earlier.push_back(&area);
    }
  }
}

}  // namespace ferry
