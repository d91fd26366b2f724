#include "runtime/plan/builders/host_route.hpp"

#include <map>
#include <tuple>

#include "base/error.hpp"
#include "runtime/plan/cut/host_bands.hpp"

namespace ferry {
namespace {

// How deep in the chain of signals each start of a queue, and each tell, lies. What a queue sends
// needs only what queues of lower levels send.
class SendLevels {
 public:
  SendLevels(const Plan& plan, const PlanEffects& effects)
      : effects_(effects), ranks_(plan.ranks.size()) {
    for (const Run& run : walk(plan, effects).runs) {
      const RankPlan& part = plan.ranks[run.first.rank];
      for (Position at = run.first; at.step < run.end; ++at.step) {
        const auto take = [&](const auto& step) { this->advance(at, step); };
        at.queue == kStream ? std::visit(take, part.stream[at.step])
                            : std::visit(take, part.queues[at.queue].steps[at.step]);
      }
    }
  }

  // Of a start or a tell; or of a queue, once it has ended.
  int of(const Position& at) const {
    const Member& member = ranks_[at.rank];
    return at.queue == kStream ? member.steps.at(at.step) : member.queues.at(at.queue);
  }

 private:
  struct Member {
    int stream = 0;
    std::map<int, int> steps, queues;
    std::array<int, kRoundSignals> raised{};
  };

  template <typename Other>
  static void advance(const Position& /*at*/, const Other& /*step*/) {}

  void advance(const Position& at, const StartStep& start) {
    Member& self = ranks_[at.rank];
    self.steps[at.step] = ++self.stream;
    for (int i = 0; i < start.count; ++i) self.queues[start.first + i] = self.stream;
  }
  void advance(const Position& at, const TellStep& tell) {
    Member& self = ranks_[at.rank];
    self.steps[at.step] = ++self.stream;
    for_each_told(tell, [&](int told) { ranks_[told].raised[tell.index] = self.stream; });
  }
  void advance(const Position& at, const AwaitStep& await) {
    Member& self = ranks_[at.rank];
    for (int index = 0; index < kRoundSignals; ++index) {
      if (await.signals[index]) self.stream = greater(self.stream, self.raised[index]);
    }
  }
  void advance(const Position& at, const ComputeStep& /*step*/) {
    Member& self = ranks_[at.rank];
    const Effects& effects = effects_.at(at.rank, at.step);
    int heard = 0;
    for (const Guard& chunk : effects.awaits) heard = greater(heard, self.raised[chunk.signal]);
    for (int index = 0; index < kRoundSignals; ++index) {
      if (effects.awaits_first[index]) heard = greater(heard, self.raised[index]);
    }
    for (const Guard& gate : effects.opens) self.raised[gate.signal] = heard;
    self.stream = greater(self.stream, heard);
  }
  void advance(const Position& at, const WaitStep& wait) {
    Member& self = ranks_[at.rank];
    self.queues[at.queue] = greater(self.queues[at.queue], self.raised[wait.index] + 1);
  }
  void advance(const Position& at, const SignalStep& signal) {
    ranks_[signal.rank].raised[signal.index] = ranks_[at.rank].queues[at.queue];
  }

  const PlanEffects& effects_;
  std::vector<Member> ranks_;
};

class HostRouter {
 public:
  HostRouter(Plan& plan, const Rates& rates)
      : plan_(plan),
        effects_(plan),
        levels_(plan, effects_),
        transfers_(cut_host_bands(plan, rates)),
        members_(plan.ranks.size()) {}

  void run() {
    for (int rank = 0; rank < std::ssize(members_); ++rank) lay_out(rank);
    for (const HostTransfer& transfer : transfers_) {
      send(transfer);
      receive(transfer);
    }
    for (int rank = 0; rank < std::ssize(members_); ++rank) rewrite(rank);
  }

 private:
  struct Inbound {
    const HostBand* band;
    int signal;  // the first that waits for it
  };
  using Inbounds = std::vector<Inbound>;

  struct Member {
    std::vector<Place> buffers;  // the areas of its host buffer
    // What takes the place of a step, by its queue and number.
    std::map<std::pair<int, int>, std::vector<Step>> outbound;
    // What it starts to receive just before a step of its stream, and along with one.
    std::map<int, Inbounds> before, along;
  };

  // ---- The host buffer ----

  // Peers read it, so it is laid out by what each of them gets in all, and not by the pushes.
  void lay_out(int rank) {
    std::map<std::tuple<int, int, int>, Rect> sent;  // by tensor, addend and receiver
    for (const QueuePlan& queue : plan_.ranks[rank].queues) {
      for (const Step& step : queue.steps) {
        const auto* copy = std::get_if<CopyStep>(&step);
        if (copy == nullptr || copy->to.rank == rank) continue;
        const Area& from = plan_.area(copy->from);
        Rect& all =
            sent.try_emplace({from.tensor, from.addend, copy->to.rank}, copy->rect).first->second;
        all = all.hull(copy->rect);
      }
    }
    std::vector<Area> areas;
    for (const auto& [key, rect] : sent) {
      Area area{std::get<0>(key), Space::kHostBuffer, rect, 0, 0, std::get<1>(key)};
      const auto absorb = [&](const Area& other) {
        if (!shares_elements(other, area, area.rect)) return false;
        area.rect = area.rect.hull(other.rect);
        return true;
      };
      while (std::erase_if(areas, absorb) > 0) continue;
      areas.push_back(area);
    }
    for (Area& area : areas) {
      area.pitch = area.rect.columns;
      members_[rank].buffers.push_back(plan_.allocate(rank, area, kHostBufferAlignment));
    }
  }

  static bool shares_elements(const Area& area, const Area& like, const Rect& rect) {
    return area.tensor == like.tensor && area.addend == like.addend && area.rect.overlap(rect) > 0;
  }

  Place buffer_of(const CopyStep& push) const {
    return *std::ranges::find_if(members_[push.from.rank].buffers, [&](const Place& buffer) {
      return shares_elements(plan_.area(buffer), plan_.area(push.from), push.rect);
    });
  }

  // ---- The sender ----

  void send(const HostTransfer& transfer) {
    const auto steps_at = [&](const Position& at) -> std::vector<Step>& {
      return members_[at.rank].outbound[{at.queue, at.step}];
    };
    for (const HostBand& band : transfer.bands) {
      for (const auto& [at, push] : band.parts) {
        steps_at(at).emplace_back(
            CopyStep{buffer_of(push), push.from, push.rect, push.chunk, transfer.receiver});
      }
      steps_at(band.last).emplace_back(HostSignalStep{transfer.receiver, band.word});
    }
  }

  std::vector<Step> outbound_steps(int rank, int queue, std::span<const Step> planned) {
    std::vector<Step> steps;
    std::map<int, std::vector<Rect>> filled;  // by area
    const auto add = [&](const Step& step) {
      const auto* copy = std::get_if<CopyStep>(&step);
      if (copy == nullptr) return steps.push_back(step);
      std::vector<Rect>& done = filled[copy->to.area];
      for (const Rect& rect : rest_of(copy->rect, done)) {
        std::get<CopyStep>(steps.emplace_back(*copy)).rect = done.emplace_back(rect);
      }
    };
    for (int number = 0; const Step& step : planned) {
      const auto* copy = std::get_if<CopyStep>(&step);
      const auto* signal = std::get_if<SignalStep>(&step);
      if ((copy == nullptr || copy->to.rank == rank) && (signal == nullptr || signal->rank == rank))
        steps.push_back(step);
      std::ranges::for_each(members_[rank].outbound[{queue, number++}], add);
    }
    return steps;
  }

  // ---- The receiver ----

  bool awaits(const Position& at, const Signals& signals) const {
    const StreamStep& step = plan_.ranks[at.rank].stream[at.step];
    if (const auto* await = std::get_if<AwaitStep>(&step)) return (await->signals & signals).any();
    if (!std::holds_alternative<ComputeStep>(step)) return std::holds_alternative<PauseStep>(step);
    const Effects& effects = effects_.at(at.rank, at.step);
    return (effects.awaits_first & signals).any() ||
           std::ranges::any_of(effects.awaits,
                               [&](const Guard& chunk) { return signals[chunk.signal]; });
  }

  // Queues can share a hardware queue with each other and with the stream, so the plan must end
  // even if each holds up all that follows its start. A rank therefore starts to receive as early
  // as it can, but only once it has started all that the sender may be waiting for.
  Inbounds& place(int rank, const Signals& signals, int level) {
    const std::vector<StreamStep>& stream = plan_.ranks[rank].stream;
    Position at{rank, kStream, 0};
    std::optional<Position> chosen;
    for (; !awaits(at, signals); ++at.step) {
      const auto* start = std::get_if<StartStep>(&stream[at.step]);
      if (start == nullptr && !std::holds_alternative<TellStep>(stream[at.step])) continue;
      if (start != nullptr && start->with_next && awaits({at.rank, kStream, at.step + 1}, signals))
        break;
      if (!chosen || levels_.of(*chosen) < level) chosen = at;
    }
    return chosen ? members_[rank].along[chosen->step] : members_[rank].before[at.step];
  }

  void receive(const HostTransfer& transfer) {
    std::vector<int> unraised;
    for (const HostBand& band : transfer.bands)
      unraised.insert(unraised.end(), band.signals.begin(), band.signals.end());
    for (std::span<const int> due = unraised; const HostBand& band : transfer.bands) {
      Signals signals;
      for (const int signal : due) signals.set(signal);
      place(transfer.receiver, signals, levels_.of(band.last)).push_back({&band, due.front()});
      due = due.subspan(band.signals.size());
    }
  }

  // In one copy, if they form a rectangle.
  void fetch(const HostBand& band, std::vector<Step>& steps) const {
    const size_t first = steps.size();
    int64_t elements = 0;
    for (const HostBand::Part& part : band.parts) {
      const CopyStep& push = part.copy;
      steps.emplace_back(CopyStep{push.to, buffer_of(push), push.rect, push.chunk});
      elements += push.rect.area();
    }
    if (elements == 0) return;
    CopyStep all = std::get<CopyStep>(steps[first]);
    for (const Step& step : std::span(steps).subspan(first)) {
      const auto& copy = std::get<CopyStep>(step);
      if (copy.to != all.to || copy.from != all.from) return;
      all.rect = all.rect.hull(copy.rect);
    }
    if (all.rect.area() != elements) return;
    steps.resize(first + 1);
    steps.back() = all;
  }

  // In the order in which they should be sent.
  std::vector<Step> inbound_steps(int rank, Inbounds all) const {
    std::ranges::stable_sort(all, {}, [&](const Inbound& each) {
      return std::pair(levels_.of(each.band->last), each.band->turn);
    });
    std::vector<Step> steps;
    for (const auto& [band, first_signal] : all) {
      steps.emplace_back(HostWaitStep{band->word, first_signal});
      fetch(*band, steps);
      for (const int signal : band->signals) steps.emplace_back(SignalStep{rank, signal});
    }
    return steps;
  }

  // ---- The stream ----

  void rewrite(int rank) {
    Member& member = members_[rank];
    RankPlan& part = plan_.ranks[rank];
    std::vector<StreamStep> stream = std::exchange(part.stream, {});
    const std::vector<QueuePlan> queues = std::exchange(part.queues, {});
    while (std::holds_alternative<JoinStep>(stream.back())) stream.pop_back();
    std::vector<int> renumbered(queues.size());
    int started = 0;
    const auto add = [&](int number, std::vector<Step> steps) {
      if (!steps.empty()) part.queues.push_back({number, std::move(steps)});
    };
    const auto start = [&](const Inbounds& inbound, bool with_next) {
      add(kHostInboundQueue, inbound_steps(rank, inbound));
      const int first = std::exchange(started, static_cast<int>(part.queues.size()));
      if (started > first)
        part.stream.emplace_back(StartStep{first, started - first, Issuer::kHost, with_next});
    };
    for (int at = 0; at < std::ssize(stream); ++at) {
      start(member.before[at], false);
      if (const auto* planned = std::get_if<StartStep>(&stream[at])) {
        for (int queue = planned->first; queue < planned->first + planned->count; ++queue) {
          renumbered[queue] = static_cast<int>(part.queues.size());
          add(queues[queue].number, outbound_steps(rank, queue, queues[queue].steps));
        }
        start(member.along[at], planned->with_next);
      } else if (std::holds_alternative<TellStep>(stream[at])) {
        add(0, member.outbound[{kStream, at}]);
        start(member.along[at], false);
      } else if (const auto* join = std::get_if<JoinStep>(&stream[at])) {
        for (int i = 0; i < join->count; ++i)
          part.stream.emplace_back(JoinStep{renumbered[join->first + i], 1});
      } else {
        part.stream.push_back(std::move(stream[at]));
      }
    }
    if (started > 0) part.stream.emplace_back(JoinStep{0, started});
  }

  Plan& plan_;
  // These three are of the plan as it was.
  PlanEffects effects_;
  SendLevels levels_;
  std::vector<HostTransfer> transfers_;
  std::vector<Member> members_;
};

void refuse_without_peer_access(bool given, const char* operation, const char* what) {
  if (!given) return;
  fail(FERRY_ERROR_UNSUPPORTED,
       "{} with {} needs peer access; this world has none, so its data goes through host memory",
       operation, what);
}

}  // namespace

void require_through_host(const char* operation, const Tuning& tuning) {
  refuse_without_peer_access(tuning.issuer == FERRY_ISSUER_KERNEL, operation, "issuer kernel");
  refuse_without_peer_access(tuning.route == FERRY_ROUTE_RING, operation, "route ring");
  refuse_without_peer_access(tuning.queues > 1, operation, "several queues");
}

void require_through_host(const GemmProblem& problem) {
  const char* name = problem.op().name;
  const Tuning& tuning = problem.tuning;
  refuse_without_peer_access(tuning.mover == FERRY_MOVER_CU, name, "mover cu");
  refuse_without_peer_access(tuning.mover == FERRY_MOVER_LOAD, name, "mover load");
  refuse_without_peer_access(tuning.mover_units != 0, name, "mover_units");
  require_through_host(name, tuning);
}

GemmProblem pushed_by_engines(GemmProblem problem) {
  problem.tuning.mover = FERRY_MOVER_ENGINE;
  problem.tuning.direction = FERRY_DIRECTION_PUSH;
  problem.in_heap = true;
  return problem;
}

void route_through_host(Plan& plan, const Rates& rates) {
  HostRouter(plan, rates).run();
  for (Tensor& tensor : plan.tensors) tensor.input_in_heap = tensor.output_in_heap = false;
  plan.through_host = true;
}

}  // namespace ferry
