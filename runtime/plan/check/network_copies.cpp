#include "runtime/plan/check/network_copies.hpp"

#include <algorithm>

#include "engines/network.hpp"
#include "runtime/plan/check/flaw.hpp"

namespace ferry {
namespace {

const Area& staging_at(const Plan& plan, const Place& place) {
  require(place.rank >= 0 && place.rank < std::ssize(plan.areas) && place.area >= 0 &&
              place.area < std::ssize(plan.areas[place.rank]) && place.area < Network::kTags,
          "a hop uses an area that does not exist");
  const Area& area = plan.area(place);
  require(area.home == Home::kStaging && area.pitch == area.rect.columns,
          "a hop uses area {} of rank {}, which is not a dense one of the staging", place.area,
          place.rank);
  return area;
}

void check_ends(const Plan& plan, const NetworkCopy& hop) {
  const Area &to = staging_at(plan, hop.to), &from = staging_at(plan, hop.from);
  require(plan.nodes.apart(hop.to.rank, hop.from.rank), "a hop of rank {} stays on its node",
          hop.from.rank);
  require(to.rect == from.rect && to.addend == from.addend,
          "the ends of a hop from rank {} to rank {} differ", hop.from.rank, hop.to.rank);
}

}  // namespace

void require_sound_network_copies(const Plan& plan) {
  const size_t ranks = plan.ranks.size();
  std::vector<std::vector<NetworkCopy>> sent(ranks), received(ranks);  // by receiver
  for (int rank = 0; rank < std::ssize(plan.ranks); ++rank) {
    int hops = 0;
    const auto note = [&](const NetworkCopy& hop, const Place& own,
                          std::vector<std::vector<NetworkCopy>>& lists) {
      check_ends(plan, hop);
      require(own.rank == rank, "rank {} has an end of another rank's hop", rank);
      require(++hops <= kMaxNetworkCopies, "rank {} has more than {} hops", rank,
              kMaxNetworkCopies);
      lists[hop.to.rank].push_back(hop);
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
            "rank {} does not receive the very hops that are sent to it", rank);
    std::vector<const Area*>& earlier = brought[plan.nodes.of(rank)];
    for (const NetworkCopy& hop : sent[rank]) {
      const Area& area = plan.area(hop.to);
      const auto repeats = [&](const Area* other) {
        return other->addend == area.addend && other->rect.overlap(area.rect) > 0;
      };
      require(std::ranges::none_of(earlier, repeats),
              "what rank {} sends crosses to the node of rank {} twice", hop.from.rank, rank);
      earlier.push_back(&area);
    }
  }
}

}  // namespace ferry
