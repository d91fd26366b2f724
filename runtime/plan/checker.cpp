#include "runtime/plan/checker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "runtime/plan/queue_walk.hpp"

namespace ferry {
namespace {

struct Flaw {
  std::string text;
};

template <typename... Args>
void require(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) throw Flaw{fmt::format(format, std::forward<Args>(args)...)};
}

struct Write {
  Rect rect;
  Position at;
};

class Checker {
 public:
  explicit Checker(const Plan& plan)
      : plan_(plan),
        ranks_(static_cast<int>(plan.ranks.size())),
        raisers_(ranks_),
        writes_(ranks_) {}

  void run() {
    for_each_step([&](const Position& at, const Step& step) {
      const auto* wait = std::get_if<WaitStep>(&step);
      require(at.step > 0 || (wait && wait->index == WaitStep::kHandshake),
              "queue {} of rank {} starts before the handshake", at.queue, at.rank);
      std::visit([&](const auto& command) { note(at, command); }, step);
    });
    for (int rank = 0; rank < ranks_; ++rank) check_signals(rank);
    check_progress();
    for_each_step([&](const Position& at, const Step& step) {
      if (const auto* copy = std::get_if<CopyStep>(&step)) check_copy(at, *copy);
    });
    for (int rank = 0; rank < ranks_; ++rank) {
      if (plan_.ranks[rank].passive) continue;
      check_strips(rank);
      check_gathered(rank);
    }
  }

 private:
  template <typename Visit>
  void for_each_step(Visit visit) const {
    for (Position at{0}; at.rank < ranks_; ++at.rank) {
      const auto& queues = plan_.ranks[at.rank].queues;
      for (at.queue = 0; at.queue < std::ssize(queues); ++at.queue) {
        for (at.step = 0; at.step < std::ssize(queues[at.queue]); ++at.step) {
          visit(at, queues[at.queue][at.step]);
        }
      }
    }
  }

  std::span<const Step> steps(const Position& at) const {
    return plan_.ranks[at.rank].queues[at.queue];
  }
  bool is_rank(int rank) const { return rank >= 0 && rank < ranks_; }
  static bool is_signal(int index) { return index >= 0 && index < kRoundSignals; }

  // Whether signal `index` of `rank` proves that the step at `at` has finished.
  bool proves(int rank, int index, const Position& at) const {
    const Position& raiser = raisers_[rank][index];
    return raiser.rank == at.rank && raiser.queue == at.queue && raiser.step > at.step;
  }

  static void note(const Position& at, const WaitStep& wait) {
    require(wait.index == WaitStep::kHandshake || is_signal(wait.index),
            "rank {} awaits signal {}, which does not exist", at.rank, wait.index);
  }

  void note(const Position& at, const SignalStep& signal) {
    require(is_rank(signal.rank) && is_signal(signal.index), "signal {} of rank {} does not exist",
            signal.index, signal.rank);
    Position& raiser = raisers_[signal.rank][signal.index];
    require(raiser.rank < 0, "signal {} of rank {} is raised twice", signal.index, signal.rank);
    raiser = at;
  }

  void note(const Position& at, const CopyStep& copy) {
    require(is_rank(copy.to.rank) && is_rank(copy.from.rank), "rank {} copies outside the world",
            at.rank);
    require(copy.to.buffer == Buffer::kGathered, "rank {} overwrites the input of rank {}", at.rank,
            copy.to.rank);
    const Schedule& schedule = plan_.ranks[copy.to.rank].schedule;
    const Rect& rect = copy.rect;
    require(rect.rows > 0 && rect.columns > 0 && Rect{0, schedule.m, 0, schedule.k}.contains(rect),
            "chunk {} of rank {} is empty or lies outside the matrix", copy.chunk, copy.to.rank);
    writes_[copy.to.rank].push_back({rect, at});
  }

  void check_signals(int rank) const {
    const RankPlan& part = plan_.ranks[rank];
    require(part.schedule.chunk_count >= 0 && part.schedule.chunk_count <= kMaxChunks,
            "rank {} has {} chunks", rank, part.schedule.chunk_count);
    for (int index = 0; index < kRoundSignals; ++index) {
      const bool raised = raisers_[rank][index].rank >= 0;
      const bool closes = part.senders[index] != kNobody;
      require(raised || (!closes && index >= part.schedule.chunk_count),
              "rank {} awaits signal {}, which nobody raises", rank, index);
      require(!raised || closes, "signal {} of rank {} could land in its next round", index, rank);
    }
  }

  void check_progress() const {
    for (const Position& at : walk_queues(plan_, [](const Position&, const Step&) {})) {
      const int index = std::get<WaitStep>(steps(at)[at.step]).index;
      require(
          false, "queue {} of rank {} awaits signal {}, which {}", at.queue, at.rank, index,
          raisers_[at.rank][index].rank < 0 ? "nobody raises" : "is held up by a cycle of waits");
    }
  }

  void check_copy(const Position& at, const CopyStep& copy) const {
    for (const int rank : {copy.from.rank, copy.to.rank}) {
      const auto tells_rank = [&](const Step& step) {
        const auto* signal = std::get_if<SignalStep>(&step);
        return signal != nullptr && signal->rank == rank;
      };
      require(rank == at.rank || std::ranges::any_of(steps(at).subspan(at.step), tells_rank),
              "rank {} could reuse its buffer while rank {} still copies chunk {}", rank, at.rank,
              copy.chunk);
    }

    const int source = copy.from.rank;
    const RankPlan& part = plan_.ranks[source];
    int64_t ready = 0;
    if (copy.from.buffer == Buffer::kInput) {
      require(source == at.rank || part.input_in_heap, "rank {} cannot reach the input of rank {}",
              at.rank, source);
      ready = part.input.overlap(copy.rect);
    } else {
      if (part.staging == Staging::kBeforeHandshake) ready = part.input.overlap(copy.rect);
      for (const Write& write : writes_[source]) {
        const int64_t shared = write.rect.overlap(copy.rect);
        if (shared > 0 && source == at.rank && has_awaited(at, write)) ready += shared;
      }
    }
    require(ready == copy.rect.area(),
            "rank {} copies chunk {} of rank {} from rank {} before it is there", at.rank,
            copy.chunk, copy.to.rank, source);
  }

  bool has_awaited(const Position& at, const Write& write) const {
    return std::ranges::any_of(steps(at).first(at.step), [&](const Step& step) {
      const auto* wait = std::get_if<WaitStep>(&step);
      return wait != nullptr && wait->index >= 0 && proves(at.rank, wait->index, write.at);
    });
  }

  void check_strips(int rank) const {
    const Schedule& schedule = plan_.ranks[rank].schedule;
    require(schedule.tile_m > 0 && schedule.tile_n > 0 && schedule.group_m > 0 &&
                schedule.strip_count >= 0 && schedule.strip_count <= kMaxStrips,
            "the tiles of rank {} have no size or no order", rank);
    std::vector<Strip> strips(schedule.strips, schedule.strips + schedule.strip_count);
    std::ranges::sort(strips, {}, &Strip::begin);
    int32_t row = 0;
    for (const Strip& strip : strips) {
      require(strip.begin == row && strip.end > row, "row {} of rank {} is not in exactly one tile",
              std::min(row, strip.begin), rank);
      for (const int32_t bound : {schedule.input_begin, schedule.input_end}) {
        require(bound <= strip.begin || bound >= strip.end ||
                    (bound - strip.begin) % schedule.tile_m == 0,
                "a tile of rank {} reads two buffers at row {}", rank, bound);
      }
      row = strip.end;
    }
    require(row == schedule.m, "row {} of rank {} is not in exactly one tile", row, rank);
  }

  void check_gathered(int rank) const {
    const RankPlan& part = plan_.ranks[rank];
    const Schedule& schedule = part.schedule;
    const Rect in_place{schedule.input_begin, schedule.input_end - schedule.input_begin, 0,
                        schedule.k};
    require(part.input.contains(in_place) &&
                (part.staging != Staging::kNone || in_place.area() == part.input.area()),
            "rank {} reads its own rows from where they are not", rank);

    int64_t written = part.input.area();
    const std::vector<Write>& writes = writes_[rank];
    for (size_t i = 0; i < writes.size(); ++i) {
      const Rect& rect = writes[i].rect;
      const auto collides = [&](const Write& other) { return other.rect.overlap(rect) > 0; };
      require(part.input.overlap(rect) == 0 &&
                  std::ranges::none_of(std::span(writes).first(i), collides),
              "rows {} to {} of rank {} are written twice", rect.row, rect.row_end() - 1, rank);
      require(tiles_await(rank, writes[i]),
              "a tile of rank {} could read rows {} to {} from column {} before they arrive", rank,
              rect.row, rect.row_end() - 1, rect.column);
      written += rect.area();
    }
    require(written == int64_t{schedule.m} * schedule.k,
            "part of rank {}'s matrix is never written", rank);
  }

  bool tiles_await(int rank, const Write& write) const {
    const Schedule& schedule = plan_.ranks[rank].schedule;
    for (int c = 0; c < schedule.chunk_count; ++c) {
      const Arrival& chunk = schedule.chunks[c];
      if (chunk.row_begin <= write.rect.row && write.rect.row_end() <= chunk.row_end &&
          chunk.k_begin <= write.rect.column && chunk.k_begin % kSliceAlignment == 0 &&
          proves(rank, c, write.at)) {
        return true;
      }
    }
    return false;
  }

  const Plan& plan_;
  int ranks_;
  std::vector<std::array<Position, kRoundSignals>> raisers_;  // of each rank's signals
  std::vector<std::vector<Write>> writes_;                    // to each rank's gathered buffer
};

}  // namespace

std::optional<std::string> find_flaw(const Plan& plan) {
  try {
    Checker(plan).run();
    return std::nullopt;
  } catch (Flaw& flaw) {
    return std::move(flaw.text);
  }
}

}  // namespace ferry
