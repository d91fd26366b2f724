#include "runtime/plan/check/slices.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "kernels/common/polled_norm.hpp"
#include "runtime/plan/check/flaw.hpp"
#include "runtime/plan/check/well_formed.hpp"

namespace ferry {
namespace {

bool is_barrier(const StreamStep& step) {
  return std::holds_alternative<MeetStep>(step) || std::holds_alternative<AwaitStep>(step);
}

class SliceChecker {
 public:
  SliceChecker(const Plan& plan, const Slices& slices) : plan_(plan), slices_(slices) {}

  void run() {
    require(slices_.space == Space::kWorkspace ? plan_.bytes_in(Space::kMailbox) == 0
                                               : plan_.slot_bytes() <= slices_.mailbox_bytes(),
            "the slices do not fit the mailbox");
    int barriers = -1;
    for (int rank = 0; rank < std::ssize(plan_.ranks); ++rank) {
      if (plan_.ranks[rank].passive) continue;
      const int others = std::exchange(barriers, check_steps(rank));
      require(others < 0 || others == barriers, "rank {} has {} barriers, not {}", rank, barriers,
              others);
      const RankPlan& part = plan_.ranks[rank];
      require((!slices_.opens || is_barrier(part.stream[first_sliced_step(plan_, part)])) &&
                  (!slices_.closes || is_barrier(part.stream.back())),
              "rank {} does not open or close with a barrier", rank);
      if (slices_.polled) check_polled(rank);
    }
    require(slices_.space != Space::kWorkspace || slices_.closes,
            "a peer's next call could write the workspace while its slots are in use");
    if (slices_.count <= plan_.mover_units) return;
    const int repeated = barriers - (slices_.opens ? 1 : 0) - (slices_.closes ? 1 : 0);
    for (const auto& [slot, used] : uses_) {
      require(used.last - used.first < repeated * slices_.buffers,
              "a later slice could overwrite area {} of rank {} while it is read", slot.second,
              slot.first);
    }
  }

 private:
  // After how many barriers.
  struct Used {
    int first = INT32_MAX, last = 0;
  };

  // Returns the rank's barriers.
  int check_steps(int rank) {
    const RankPlan& part = plan_.ranks[rank];
    int barriers = 0;
    const auto use = [&](const Place& place, const Rect& rect) {
      const Area& area = area_at(plan_, place);
      const bool slot = plan_.has_slots(area.space);
      const bool is_run = rect.rows == 1 || (rect.columns == area.rect.columns &&
                                             (area.is_callers() || area.pitch == rect.columns));
      require(is_run && plan_.bytes({place, rect}) <= slices_.bytes * slices_.count &&
                  (!slot || area.rect == rect),
              "the slices of rank {} do not cover a step", rank);
      if (!slot) return;
      Used& used = uses_[{place.rank, place.area}];
      used = {lesser(used.first, barriers), greater(used.last, barriers)};
    };
    for (int at = first_sliced_step(plan_, part); at < std::ssize(part.stream); ++at) {
      const StreamStep& step = part.stream[at];
      if (const auto* copy = std::get_if<CopyStep>(&step)) {
        for (const Place& place : {copy->to, copy->from}) use(place, copy->rect);
      } else if (const auto* sum = kernel_of<Sum>(step)) {
        use(sum->to.place, sum->to.rect);
        for (const Place& term : sum->terms) use(term, sum->to.rect);
        if (sum->norm) check_norm(*sum, rank);
      } else if (!std::holds_alternative<TellStep>(step)) {
        require(is_barrier(step), "step {} of rank {} cannot run in slices", at, rank);
        ++barriers;
      }
    }
    return barriers;
  }

  // The kernels find all of a norm's results by the number of the row.
  void check_norm(const Sum& sum, int rank) const {
    for (const Place& result : {sum.to.place, sum.norm.normed, sum.norm.scales}) {
      require(!result || area_at(plan_, result).space == Space::kOutput,
              "a norm of rank {} cannot stage its results in slices", rank);
    }
    const Rect& rows = sum.to.rect;
    const int64_t row_bytes = plan_.bytes(sum.to) / greater<int64_t>(rows.rows, 1);
    const int groups = plan_.mover_units, segments = slices_.segments;
    if (!slices_.polled) {
      return require(slices_.bytes % row_bytes == 0, "the slices of rank {} cut a row", rank);
    }
    require(slices_.bytes % kBlockBytes == 0 &&
                segments == ceil_div<int64_t>(row_bytes, slices_.bytes) && groups % segments == 0 &&
                slices_.count == rows.rows * segments && groups <= slices_.count,
            "the workgroups of rank {} do not divide its rows", rank);
    require(plan_.slot_bytes() + PolledNormArgs::moments_bytes(groups, row_bytes) <=
                slices_.mailbox_bytes(),
            "the moments of rank {} do not fit the mailbox", rank);
  }

  // The kernel has one program, in which polling each word stands in for the handshake's barrier.
  // Its sum must empty every slot that was filled.
  void check_polled(int rank) const {
    const std::vector<StreamStep>& stream = plan_.ranks[rank].stream;
    const auto ranks = static_cast<int>(plan_.ranks.size());
    const auto is_slot = [&](const Place& place, int owner, int sender) {
      const Area& area = plan_.area(place);
      return place.rank == owner && area.space == Space::kMailbox && area.offset == sender;
    };
    const Sum* sum = kernel_of<Sum>(stream.back());
    bool sound = sum != nullptr && std::ssize(stream) == ranks + 2 &&
                 std::ssize(sum->terms) == ranks && plan_.bytes_in(Space::kMailbox) == ranks &&
                 plan_.area(sum->to.place).space == Space::kOutput;
    for (int peer = 0; peer < ranks && sound; ++peer) {
      const auto* copy = std::get_if<CopyStep>(&stream[peer]);
      sound = copy != nullptr && is_slot(copy->to, peer, rank) && copy->rect == sum->to.rect &&
              plan_.area(copy->from).space == Space::kInput &&
              is_slot(sum->terms[peer], rank, peer);
    }
    require(sound, "rank {} polls its inbox, but does not just fill every inbox and sum its own",
            rank);
  }

  const Plan& plan_;
  const Slices& slices_;
  std::map<std::pair<int, int>, Used> uses_;  // of slots, by rank and area
};

}  // namespace

void require_sound_slices(const Plan& plan, const Slices& slices) {
  SliceChecker(plan, slices).run();
}

}  // namespace ferry
