#include "runtime/plan/cut/host_bands.hpp"

#include <cmath>

#include "base/error.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {
namespace {

// The bands of a single row start on cache lines.
constexpr int64_t kBandColumns = 128;

// Pushes from one rank to another whose union all ranks agree on, and the signals among them.
struct PushGroup {
  struct Push {
    Position at;
    CopyStep copy;
    int64_t turn;
    bool of_scales;  // they go whole with the first band
  };
  struct Raise {
    Position at;
    int index;
    size_t pushes;  // that it covers
    int64_t turn;
  };

  int sender, receiver;
  bool gated;
  std::vector<Push> pushes;
  std::vector<Raise> raises;
  int64_t bytes = 0;
};

class PushGrouper {
 public:
  PushGrouper(const Plan& plan, int rank, std::vector<PushGroup>& groups)
      : plan_(plan), rank_(rank), groups_(groups), latest_(plan.ranks.size(), -1) {}

  void run() {
    const RankPlan& part = plan_.ranks[rank_];
    for (Position at{rank_, kStream, 0}; at.step < std::ssize(part.stream); ++at.step) {
      if (const auto* tell = std::get_if<TellStep>(&part.stream[at.step])) {
        for_each_told(*tell, [&](int told) { add(at, SignalStep{told, tell->index}); });
      } else if (const auto* start = std::get_if<StartStep>(&part.stream[at.step])) {
        for (int i = 0; i < start->count; ++i) add_queue(start->first + i, start->with_next);
      }
    }
  }

 private:
  void add_queue(int queue, bool gated) {
    for (Position at{rank_, queue, 0}; const Step& step : plan_.ranks[rank_].queues[queue].steps) {
      if (const auto* copy = std::get_if<CopyStep>(&step)) add(at, *copy, gated);
      if (const auto* signal = std::get_if<SignalStep>(&step)) add(at, *signal);
      ++at.step;
    }
  }

  PushGroup* latest(int peer) { return latest_[peer] >= 0 ? &groups_[latest_[peer]] : nullptr; }
  PushGroup* begin(int peer, bool gated) {
    latest_[peer] = static_cast<int>(groups_.size());
    return &groups_.emplace_back(PushGroup{rank_, peer, gated});
  }

  void add(const Position& at, const CopyStep& copy, bool gated) {
    if (copy.to.rank == rank_) return;
    const auto continues = [&](const PushGroup& group) {
      if (group.raises.empty()) return true;
      return group.gated && group.pushes.back().at.queue == at.queue &&
             group.pushes.back().copy.to == copy.to;
    };
    PushGroup* group = latest(copy.to.rank);
    if (group == nullptr || !continues(*group)) group = begin(copy.to.rank, gated);
    group->pushes.push_back({at, copy, turn_, plan_.copies_scales(copy)});
    group->bytes += plan_.bytes({copy.to, copy.rect});
    turn_ += plan_.bytes({copy.to, copy.rect});
  }

  void add(const Position& at, const SignalStep& signal) {
    if (signal.rank == rank_) return;
    const auto continues = [&](const PushGroup& group) {
      return group.raises.empty() || (group.gated && group.pushes.back().at.queue == at.queue);
    };
    PushGroup* group = latest(signal.rank);
    if (group == nullptr || !continues(*group)) group = begin(signal.rank, false);
    group->raises.push_back({at, signal.index, group->pushes.size(), turn_});
  }

  const Plan& plan_;
  int rank_;
  std::vector<PushGroup>& groups_;
  std::vector<int> latest_;  // in groups_, by receiver
  int64_t turn_ = 0;
};

Rect band_of(const Rect& all, int bands, int band) {
  if (all.rows > 1) {
    return {all.row + even_first(all.rows, bands, band), even_share(all.rows, bands, band),
            all.column, all.columns};
  }
  const int64_t lines = ceil_div(all.columns, kBandColumns);
  return {all.row, 1, all.column + even_first(lines, bands, band) * kBandColumns,
          even_share(lines, bands, band) * kBandColumns};
}

// Its bands take the receiver's words from `first_word` on.
HostTransfer cut_group(const PushGroup& group, int bands, int first_word) {
  if (group.raises.empty() || group.raises.back().pushes < group.pushes.size()) {
    fail(FERRY_ERROR_INTERNAL, "no signal follows a push of rank {} to rank {}", group.sender,
         group.receiver);
  }
  HostTransfer transfer{group.sender, group.receiver};
  if (group.pushes.empty()) {
    const PushGroup::Raise& alone = group.raises.front();
    transfer.bands.push_back({{}, alone.at, alone.turn, first_word, {alone.index}});
    return transfer;
  }
  Rect all = group.pushes.back().copy.rect;
  for (const PushGroup::Push& push : group.pushes) {
    if (!push.of_scales) all = all.hull(push.copy.rect);
  }
  for (int number = 0; number < bands; ++number) {
    HostBand band{.word = first_word + number};
    for (const PushGroup::Push& push : group.pushes) {
      CopyStep copy = push.copy;
      if (!push.of_scales) copy.rect = copy.rect.intersection(band_of(all, bands, number));
      if (copy.rect.area() == 0 || (push.of_scales && number > 0)) continue;
      band.parts.push_back({push.at, copy});
      band.last = push.at;
      band.turn = push.turn;
    }
    if (!band.parts.empty()) transfer.bands.push_back(std::move(band));
  }
  std::ranges::stable_sort(transfer.bands, {}, &HostBand::turn);
  for (const PushGroup::Raise& raise : group.raises) {
    const Position& covered = group.pushes[raise.pushes - 1].at;
    const auto is_needed = [&](const HostBand& band) {
      const Position& first = band.parts.front().at;
      return std::pair(first.queue, first.step) <= std::pair(covered.queue, covered.step);
    };
    std::find_if(transfer.bands.rbegin(), transfer.bands.rend(), is_needed)
        ->signals.push_back(raise.index);
  }
  return transfer;
}

}  // namespace

std::vector<HostTransfer> cut_host_bands(const Plan& plan, const Rates& rates) {
  const int ranks = static_cast<int>(plan.ranks.size());
  std::vector<PushGroup> groups;
  for (int rank = 0; rank < ranks; ++rank) PushGrouper(plan, rank, groups).run();

  struct Intake {
    int64_t bytes = 0;
    int groups = 0, words = 0;
  };
  std::vector<Intake> intakes(ranks);
  for (const PushGroup& group : groups) {
    intakes[group.receiver].bytes += group.bytes;
    ++intakes[group.receiver].groups;
  }
  // The receiver's engine starts one band late, and pays a wait and a copy for each.
  const double fixed_bytes = 2 * rates.chunk_seconds * rates.link_bytes_per_second;
  std::vector<HostTransfer> transfers;
  for (const PushGroup& group : groups) {
    Intake& intake = intakes[group.receiver];
    const double best = std::max(std::sqrt(static_cast<double>(intake.bytes) * fixed_bytes), 1.0);
    const auto bands = static_cast<int>(std::clamp<int64_t>(
        std::llround(static_cast<double>(group.bytes) / best), 1, kRoundSignals / intake.groups));
    transfers.push_back(cut_group(group, bands, std::exchange(intake.words, intake.words + bands)));
  }
  return transfers;
}

}  // namespace ferry
