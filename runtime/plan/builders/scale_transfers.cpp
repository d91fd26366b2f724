#include "runtime/plan/builders/scale_transfers.hpp"

#include <numeric>

#include "runtime/plan/builders/queue_builder.hpp"

namespace ferry {
namespace {

// Of an area, and of the scales of each span in it: what vectors and the vendors' GEMMs need.
constexpr int64_t kScaleAlignment = 16, kScaleBytes = sizeof(float);

int64_t scale_pitch(int64_t rows) { return round_up(rows, kScaleAlignment / kScaleBytes); }

ScaleLayout layout_for(const GemmProblem& problem, const Rates& rates) {
  ScaleLayout layout{problem.a_span(), std::vector<int32_t>(problem.k.counts.size() + 1)};
  std::inclusive_scan(problem.k.counts.begin(), problem.k.counts.end(), layout.edges.begin() + 1);
  // A shard's are then one run of memory.
  layout.row_major =
      rates.row_by_row && layout.span == ScaleSpan::kBlock && problem.k.counts.empty();
  return layout;
}

}  // namespace

ScaleTransfers::ScaleTransfers(const GemmProblem& problem, const Rates& rates, Plan& plan)
    : problem_(problem), plan_(plan), members_(problem.ranks) {
  plan.a_scales = std::make_shared<const ScaleLayout>(layout_for(problem, rates));
  const ScaleLayout& layout = *plan.a_scales;
  const bool stands_for_others =
      layout.span == ScaleSpan::kOwner && std::ranges::count(problem.k.counts, 0) > 0;
  const bool is_reached = plan.direction != FERRY_DIRECTION_PULL || problem.passive_peers;
  in_place_ = problem.scales_suit && is_reached && !layout.row_major && !stands_for_others;
  plan.tensors.push_back({.dtype = FERRY_F32, .input_in_heap = problem.passive_peers});

  for (int rank = 0; rank < problem.ranks; ++rank) {
    const auto allocate = [&](const Rect& rect) {
      const int64_t pitch = layout.row_major ? rect.columns : scale_pitch(rect.columns);
      return plan.allocate(rank, {kAScales, Space::kWorkspace, rect, 0, pitch}, kScaleAlignment);
    };
    Member& member = members_[rank];
    const Rect own = layout.of(problem.a_of(rank));
    member.input = plan.add_area(rank, {kAScales, Space::kInput, own});
    if (plan.ranks[rank].passive) continue;
    member.gathered = allocate(layout.of(problem.factor_of(rank)));
    // Even if it stays unused, as only the rank itself knows that.
    if (!problem.gathers_a() && !problem.passive_peers) member.lent = allocate(own);
  }
}

Rect ScaleTransfers::part(int owner, int receiver) const {
  return plan_.area(members_[owner].input).rect.intersection(plan_.area(gathered(receiver)).rect);
}

CopyStep ScaleTransfers::copy(int owner, int sender, int receiver) const {
  return {gathered(receiver), sender == owner ? source(owner) : gathered(sender),
          part(owner, receiver)};
}

void ScaleTransfers::stage(int rank, bool before_handshake) {
  const bool lends = !in_place_ && !problem_.passive_peers;
  if (lends != before_handshake) return;
  RankPlan& steps = plan_.ranks[rank];
  const Member& self = members_[rank];
  if (lends && self.lent)
    append(steps, CopyStep{self.lent, self.input, plan_.area(self.lent).rect});
  for (int owner = 0; owner < problem_.ranks; ++owner) {
    if (owner != rank && take_queues()) continue;
    append(steps, CopyStep{self.gathered, members_[owner].input, part(owner, rank)});
  }
}

int64_t workspace_for_scales(const GemmProblem& problem) {
  const auto bytes = [&](int64_t rows, int64_t columns) {
    const int64_t spans = problem.a_span() == ScaleSpan::kBlock
                              ? ceil_div<int64_t>(columns, kScaleBlock)
                          : problem.a_span() == ScaleSpan::kOwner ? problem.ranks
                                                                  : 1;
    return kScaleAlignment + spans * scale_pitch(rows) * kScaleBytes;
  };
  return bytes(problem.tallest_product(), problem.k.size) +
         (problem.gathers_a() ? 0 : bytes(problem.m.size, problem.k.largest()));
}

}  // namespace ferry
