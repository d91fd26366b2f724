// Plans that differ from a sound one in one wait, credit or ordering step. Changes that leave
// a plan sound are not made; the comments below say why each is harmless.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <string>

#include "tests/runtime/plan/plans.hpp"

namespace ferry {

// What a mutant does wrong, as in "signal before copy", and where.
struct Mutation {
  std::string kind, place;
};

class Mutator {
 public:
  using Visit = std::function<void(const Mutation&, Plan&)>;

  // Visits every mutant of the part of `rank`.
  static void for_each(const Plan& plan, int rank, const Visit& visit) {
    const Mutator mutator(plan, rank, visit);
    const RankPlan& part = plan.ranks[rank];
    for (size_t at = 0; at < part.stream.size(); ++at) mutator.mutate_stream(at);
    for (size_t queue = 0; queue < part.queues.size(); ++queue) {
      for (size_t at = 0; at < part.queues[queue].steps.size(); ++at) {
        mutator.mutate_queue(queue, at);
      }
    }
    mutator.mutate_tiles();
  }

 private:
  Mutator(const Plan& plan, int rank, const Visit& visit)
      : plan_(plan), part_(plan.ranks[rank]), rank_(rank), visit_(visit) {}

  template <typename Kind, typename Steps>
  static const Kind* find(const Steps& steps, size_t at) {
    return at < steps.size() ? std::get_if<Kind>(&steps[at]) : nullptr;
  }

  template <typename Kind>
  static const Kind* kernel(const std::vector<StreamStep>& stream, size_t at) {
    return at < stream.size() ? kernel_of<Kind>(stream[at]) : nullptr;
  }

  static Schedule& schedule_in(RankPlan& part) {
    return *const_cast<TiledGemm*>(part.tiled_gemm())->schedule;
  }

  void make(const Mutation& mutation, const std::function<void(Plan&, RankPlan&)>& change) const {
    Plan mutant = plan_;
    change(mutant, mutant.ranks[rank_]);
    visit_(mutation, mutant);
  }

  template <typename Kind>
  size_t first() const {
    size_t at = 0;
    while (at < part_.stream.size() && !find<Kind>(part_.stream, at)) ++at;
    return at;
  }

  template <typename Kind>
  bool has() const {
    return first<Kind>() < part_.stream.size();
  }

  // The areas that a copy or a sum reads, and last the one that it writes.
  template <typename Steps>
  static std::vector<Place> places_of(const Steps& steps, size_t at) {
    if (const auto* copy = find<CopyStep>(steps, at)) return {copy->from, copy->to};
    if constexpr (std::is_same_v<Steps, std::vector<StreamStep>>) {
      if (const auto* call = kernel<VendorCall>(steps, at)) return {call->a.place, call->c.place};
      if (const auto* sum = kernel<Sum>(steps, at)) {
        std::vector<Place> places = sum->terms;
        places.push_back(sum->to.place);
        return places;
      }
    }
    return {};
  }

  // Whether a step of another rank writes the area, or else reads it.
  bool is_visited(const Place& place, bool to_write) const {
    const auto uses = [&](const auto& steps) {
      for (size_t at = 0; at < steps.size(); ++at) {
        const std::vector<Place> places = places_of(steps, at);
        for (const Place& used : places) {
          if (used == place && (&used == &places.back()) == to_write) return true;
        }
      }
      return false;
    };
    return std::ranges::any_of(plan_.ranks, [&](const RankPlan& other) {
      return &other != &part_ &&
             (uses(other.stream) || std::ranges::any_of(other.queues, uses, &QueuePlan::steps));
    });
  }

  // Whether a tell or an await may stand for this step of the stream: it uses a peer's memory, or
  // a peer writes what it reads (after an await) or reads what it writes (before a tell).
  bool is_shared_work(size_t at, bool as_writer) const {
    const std::vector<Place> places = places_of(part_.stream, at);
    return std::ranges::any_of(places, [&](const Place& place) {
      return place.rank != rank_ ||
             ((&place == &places.back()) == as_writer && is_visited(place, !as_writer));
    });
  }

  // Where the queue raises this signal of the rank, or its end.
  size_t position_of(const QueuePlan& queue, int index) const {
    const auto raises = [&](const Step& step) {
      const auto* signal = std::get_if<SignalStep>(&step);
      return signal != nullptr && signal->rank == rank_ && signal->index == index;
    };
    return std::ranges::find_if(queue.steps, raises) - queue.steps.begin();
  }

  // Whether one engine raises both, in this order.
  bool implies(int later, int index) const {
    for (const RankPlan& sender : plan_.ranks) {
      for (const QueuePlan& queue : sender.queues) {
        const size_t at = position_of(queue, later);
        if (position_of(queue, index) < at && at < queue.steps.size()) {
          return plan_.issuer == FERRY_ISSUER_HOST;
        }
      }
    }
    return false;
  }

  size_t first_await(int index) const {
    for (size_t at = 0; at < part_.stream.size(); ++at) {
      const auto* await = find<AwaitStep>(part_.stream, at);
      if (await != nullptr && await->signals[index]) return at;
    }
    return part_.stream.size();
  }

  // Whether all that a signal proves is proved in time without it: its readers also await a later
  // signal of the same engine, or the rank joins the queue of its own that raises it.
  bool is_spare(int index) const {
    const Schedule& schedule = schedule_of(part_);
    if (has<PauseStep>()) return false;
    // Its own done signal only lets it vacate before the join.
    if (index == done_signal(rank_)) return true;
    const bool for_tiles = index < schedule.chunk_count;
    for (int later = 0; later < gate_signal(0); ++later) {
      if (!implies(later, index)) continue;
      if (!for_tiles && first_await(later) <= first_await(index)) return true;
      if (!for_tiles || later >= schedule.chunk_count) continue;
      const Arrival &own = schedule.chunks[index], &other = schedule.chunks[later];
      if (other.row_begin <= own.row_begin && other.row_end >= own.row_end &&
          other.k_begin <= own.k_begin) {
        return true;
      }
    }
    const auto raises = [&](const QueuePlan& queue) {
      return position_of(queue, index) < queue.steps.size();
    };
    const bool joins_in_time = plan_.nodes.several() || first<JoinStep>() < first_await(index);
    return !for_tiles && joins_in_time && std::ranges::any_of(part_.queues, raises);
  }

  void mutate_stream(size_t at) const {
    const std::vector<StreamStep>& stream = part_.stream;
    const std::string place = fmt::format("step {} of the stream of rank {}", at, rank_);
    const auto swap_with_next = [&](const char* kind) {
      make({kind, place},
           [&](Plan&, RankPlan& part) { std::swap(part.stream[at], part.stream[at + 1]); });
    };
    const auto remove = [&](const char* kind) {
      make({kind, place}, [&](Plan&, RankPlan& part) {
        part.stream.erase(part.stream.begin() + static_cast<ptrdiff_t>(at));
      });
    };
    const auto meet = [&](const MeetStep&) {
      remove("no handshake");
      if (find<StartStep>(stream, at + 1)) swap_with_next("start before handshake");
    };
    const auto join = [&](const JoinStep& step) {
      remove("no join");
      if (find<TellStep>(stream, at + 1)) swap_with_next("tell before join");
      if (step.count == 1) return;
      make({"queue left out of join", place},
           [&](Plan&, RankPlan& part) { --std::get<JoinStep>(part.stream[at]).count; });
    };
    const auto await = [&](const AwaitStep&) {
      bool is_first = false, is_needed = false;
      for (int index = 0; index < gate_signal(0); ++index) {
        if (first_await(index) != at) continue;  // the last await may repeat earlier ones
        is_first = true;
        const std::string signal = fmt::format("signal {} in {}", index, place);
        make({"signal not awaited", signal}, [&](Plan&, RankPlan& part) {
          std::get<AwaitStep>(part.stream[at]).signals.reset(index);
        });
        if (is_spare(index)) continue;
        is_needed = true;
        make({"signal neither raised nor awaited", signal},
             [&](Plan& plan, RankPlan&) { remove_signal(plan, index); });
      }
      if (is_first) remove("no await");
      if (is_needed && is_shared_work(at + 1, false)) swap_with_next("work before await");
    };
    const auto tell = [&](const TellStep& step) {
      remove("no tell");
      for (uint64_t left = step.ranks; left != 0; left &= left - 1) {
        make({"rank not told", place}, [&](Plan&, RankPlan& part) {
          std::get<TellStep>(part.stream[at]).ranks ^= left & -left;
        });
      }
    };
    const auto other = [&](const auto&) { remove("no work"); };
    std::visit(Overloaded{meet, join, await, tell, [](const PauseStep&) {}, other}, stream[at]);
    if (const auto* sum = kernel<Sum>(stream, at)) mutate_sum(*sum, at, place);
    if (find<MeetStep>(stream, at + 1) && plan_.slices && is_shared_work(at, true)) {
      swap_with_next("handshake before work");
    }
    if (find<TellStep>(stream, at + 1) &&
        (is_shared_work(at, true) || kernel<TiledGemm>(stream, at))) {
      swap_with_next("tell before work");
    }
  }

  void mutate_sum(const Sum& sum, size_t at, const std::string& place) const {
    const auto change = [&](const char* kind, const std::function<void(Sum&)>& how) {
      make({kind, place}, [&](Plan&, RankPlan& part) { how(*kernel_of<Sum>(part.stream[at])); });
    };
    Signals known;  // from earlier sums, if it waits for those
    for (size_t earlier = 0; earlier < at && !sum.beside; ++earlier) {
      if (const auto* other = kernel<Sum>(part_.stream, earlier)) known |= other->awaited;
    }
    for (int index = 0; index < kRoundSignals; ++index) {
      if (!sum.awaited[index] || known[index]) continue;
      change(index < gate_signal(0) ? "sum before its term" : "sum before its tiles",
             [&](Sum& own) { own.awaited.reset(index); });
    }
    if (sum.gate != kNoSignal) change("sum opens no gate", [](Sum& own) { own.gate = kNoSignal; });
  }

  // From both its ends, so that signals and waits still pair up.
  void remove_signal(Plan& plan, int index) const {
    for (RankPlan& part : plan.ranks) {
      const bool own = &part == &plan.ranks[rank_];
      for (StreamStep& step : part.stream) {
        auto* tell = std::get_if<TellStep>(&step);
        if (tell != nullptr && tell->index == index) tell->ranks &= ~(uint64_t{1} << rank_);
        if (auto* await = std::get_if<AwaitStep>(&step); await && own) await->signals.reset(index);
        if (auto* sum = kernel_of<Sum>(step); sum && own) sum->awaited.reset(index);
      }
      for (QueuePlan& queue : part.queues) {
        std::erase_if(queue.steps, [&](const Step& step) {
          const auto* signal = std::get_if<SignalStep>(&step);
          const auto* wait = std::get_if<WaitStep>(&step);
          return (signal != nullptr && signal->rank == rank_ && signal->index == index) ||
                 (own && wait != nullptr && wait->index == index);
        });
      }
    }
  }

  void mutate_queue(size_t queue, size_t at) const {
    const std::vector<Step>& steps = part_.queues[queue].steps;
    const std::string place = fmt::format("step {} of queue {} of rank {}", at, queue, rank_);
    const auto change = [&](const char* kind, const std::function<void(std::vector<Step>&)>& how) {
      make({kind, place}, [&](Plan&, RankPlan& part) { how(part.queues[queue].steps); });
    };
    const auto swap_with_next = [&](std::vector<Step>& own) { std::swap(own[at], own[at + 1]); };
    const auto* wait = find<WaitStep>(steps, at);
    const bool gate = wait != nullptr && wait->index >= gate_signal(0);
    constexpr std::array kRemovals{"no wait", "no copy", "no signal", "no send", "no receive"};
    change(gate ? "no gate" : kRemovals.at(steps[at].index()),
           [&](std::vector<Step>& own) { own.erase(own.begin() + static_cast<ptrdiff_t>(at)); });
    if (gate && wait->index > gate_signal(0)) {
      change("earlier gate", [&](std::vector<Step>& own) { --std::get<WaitStep>(own[at]).index; });
    }
    if (const auto* copy = find<CopyStep>(steps, at)) {
      const auto* signal = find<SignalStep>(steps, at + 1);
      if (signal != nullptr && (signal->rank == copy->to.rank || signal->rank == copy->from.rank) &&
          !Mutator(plan_, signal->rank, visit_).is_spare(signal->index)) {
        change("signal before copy", swap_with_next);
      }
      if (plan_.copies_scales(*copy) && find<CopyStep>(steps, at + 1) &&
          find<SignalStep>(steps, at + 2)) {
        change("signal before scales",
               [&](std::vector<Step>& own) { std::rotate(&own[at], &own[at + 1], &own[at] + 3); });
      }
      const auto* send = find<SendStep>(steps, at + 1);
      if (send != nullptr && send->copy.from == copy->to)
        change("send before copy", swap_with_next);
    } else if ((wait != nullptr || find<ReceiveStep>(steps, at)) && find<CopyStep>(steps, at + 1)) {
      change("copy before wait", swap_with_next);
    }
  }

  void mutate_tiles() const {
    const Schedule& schedule = schedule_of(part_);
    if (plan_.a_scales && part_.tiled_gemm() != nullptr) {
      make({"no scales", fmt::format("the GEMM of rank {}", rank_)},
           [&](Plan&, RankPlan& part) { const_cast<TiledGemm*>(part.tiled_gemm())->scales = {}; });
    }
    for (int c = 0; c < schedule.chunk_count; ++c) {
      if (is_spare(c)) continue;
      const std::string place = fmt::format("chunk {} of rank {}", c, rank_);
      make({"no tile wait", place}, [&](Plan&, RankPlan& part) {
        schedule_in(part).chunks[c].row_begin = schedule_in(part).chunks[c].row_end = 0;
      });
      make({"tile wait too late in K", place}, [&](Plan&, RankPlan& part) {
        schedule_in(part).chunks[c].k_begin += slice_alignment(plan_.tensors[kA].dtype);
      });
    }
    for (int d = 0; d < schedule.output_chunk_count; ++d) {
      make({"gate opens a tile early", fmt::format("output chunk {} of rank {}", d, rank_)},
           [&](Plan&, RankPlan& part) { --schedule_in(part).output_chunk_ends[d]; });
    }
  }

  const Plan& plan_;
  const RankPlan& part_;
  int rank_;
  const Visit& visit_;
};

}  // namespace ferry
