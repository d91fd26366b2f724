#include "runtime/plan/check/ordering.hpp"

#include <algorithm>
#include <utility>

namespace ferry {
namespace {

// Calls visit(index) for each of the signals that is no gate.
template <typename Visit>
void for_each_signal(Signals signals, Visit visit) {
  static_assert(gate_signal(0) % 64 == 0);
  for (int first = 0; first < gate_signal(0); first += 64, signals >>= 64) {
    for (uint64_t word = (signals & Signals(UINT64_MAX)).to_ullong(); word != 0; word &= word - 1) {
      visit(first + std::countr_zero(word));
    }
  }
}

}  // namespace

Ordering::Ordering(const Plan& plan, const PlanEffects& effects) : plan_(plan) {
  const size_t ranks = plan.ranks.size();
  size_t count = ranks, steps = 0;
  for (const RankPlan& part : plan.ranks) count += part.queues.size();
  sequences_.reserve(count);
  const auto add = [&](size_t length) {
    sequences_.push_back({nullptr, static_cast<int>(length)});
    steps += length + 1;
  };
  for (size_t rank = 0; rank < ranks; ++rank) {
    first_[rank] = static_cast<int>(sequences_.size());
    add(plan.ranks[rank].stream.size());
    for (const QueuePlan& queue : plan.ranks[rank].queues) add(queue.steps.size());
  }
  known_ = std::make_unique_for_overwrite<Knowledge[]>(steps);
  uses_ = std::make_unique_for_overwrite<SignalUse[]>(ranks * gate_signal(0));
  Knowledge* next = known_.get();
  for (Sequence& sequence : sequences_) {
    *next = {0, 0};
    sequence.known = std::exchange(next, next + sequence.length + 1);
  }
  clocks_.reserve(count * (2 + 3 * ranks));
  clocks_.resize(count);  // the clock at the start

  Walk all = walk(plan, effects);
  stuck_ = std::move(all.stuck);
  for (const Run& run : all.runs) {
    if (run.first.queue != kStream) {
      note_queue_steps(run);
      continue;
    }
    for (Position at = run.first; at.step < run.end; ++at.step) note_stream_step(at, effects);
  }
}

Ordering::Clock Ordering::copy_of(Clock clock) {
  const size_t copy = clocks_.size();
  clocks_.resize(copy + sequences_.size());
  std::copy_n(&clocks_[clock], sequences_.size(), &clocks_[copy]);
  learnt_ = clock;
  return static_cast<Clock>(copy);
}

// Adds what is known at `other` to the newest clock.
void Ordering::learn(Clock clock, const Mark& other) {
  const Knowledge theirs = known(other);
  uint16_t* counts = &clocks_[clock];
  if (std::exchange(learnt_, theirs.clock) != theirs.clock) {
    std::transform(counts, counts + sequences_.size(), &clocks_[theirs.clock], counts,
                   [](uint16_t one, uint16_t another) { return std::max(one, another); });
  }
  counts[other.sequence] = greater<uint16_t>(counts[other.sequence], theirs.settled);
}

// A queue of nothing but copies has not learnt of the one before it.
void Ordering::learn_end(Clock clock, int sequence) {
  for (; sequence >= 0; sequence = sequences_[sequence].after) {
    const Mark end{sequence, sequences_[sequence].length};
    known(end).settled = end.step;
    learn(clock, end);
  }
}

void Ordering::note_wait(Clock clock, int rank, int index, const Mark& at) {
  SignalUse& signal = use(rank, index);
  learn(clock, signal.raiser);
  if (!sequences_[signal.raiser.sequence].loose) return;
  waits_.push_back({at, std::exchange(signal.waits, static_cast<int>(waits_.size()))});
}

void Ordering::note_stream_step(const Position& at, const PlanEffects& effects) {
  const Mark here = mark(at);
  Clock clock = known(here).clock;
  const auto meet = [&](const MeetStep& step) {
    if (step.early) return;  // it learns nothing of the peers' steps
    // The first to pass finds every stream at its handshake.
    if (met_ < 0) {
      met_ = copy_of(clock);
      for (size_t rank = 0; rank < plan_.ranks.size(); ++rank) {
        learn(met_, {first_[rank], sequences_[first_[rank]].reached});
      }
    }
    clock = met_;
  };
  const auto start = [&](const StartStep& step) {
    const Clock inherited = copy_of(clock);
    learn(inherited, here);
    for (int queue = step.first; queue < step.first + step.count; ++queue) {
      Sequence& started = sequences_[here.sequence + 1 + queue];
      started.known[0] = {inherited, 0};
      started.loose = step.issuer != Issuer::kHost;
    }
  };
  const auto join = [&](const JoinStep& step) {
    clock = copy_of(clock);
    for (int queue = step.first; queue < step.first + step.count; ++queue) {
      learn_end(clock, here.sequence + 1 + queue);
    }
  };
  const auto tell = [&](const TellStep& step) {
    for_each_told(step, [&](int told) { use(told, step.index) = {here, -1}; });
  };
  const auto await = [&](const AwaitStep& step) {
    clock = copy_of(clock);
    for_each_signal(step.signals, [&](int index) { note_wait(clock, at.rank, index, here); });
  };
  Sequence& stream = sequences_[here.sequence];
  const auto compute = [&](const ComputeStep&) {
    const Effects& kernel = effects.at(at.rank, at.step);
    if (!kernel.beside) stream.before_kernels = known(here);
    known(here) = stream.before_kernels;
    if (kernel.awaits_first.none()) return;
    const Clock own = copy_of(known(here).clock);
    for_each_signal(kernel.awaits_first, [&](int index) { note_wait(own, at.rank, index, here); });
    known(here).clock = own;
    clock = copy_of(clock);
    learn(clock, here);
  };
  std::visit(Overloaded{meet, start, join, tell, await, compute, [](const auto&) {}},
             plan_.ranks[at.rank].stream[at.step]);
  stream.reached = at.step + 1;
  stream.known[stream.reached] = {clock, stream.reached};
}

void Ordering::note_queue_steps(const Run& run) {
  const int rank = run.first.rank;
  const Step* steps = plan_.ranks[rank].queues[run.first.queue].steps.data();
  Sequence& sequence = sequences_[mark(run.first).sequence];
  if (run.after >= 0) sequence.after = mark({rank, run.after, 0}).sequence;
  Knowledge now = sequence.known[run.first.step];
  for (Mark at = mark(run.first); at.step < run.end; sequence.known[++at.step] = now) {
    const Step& step = steps[at.step];
    // Consecutive copies overlap; any other command of an engine waits for all before it.
    if (std::holds_alternative<CopyStep>(step)) continue;
    if (sequence.after >= 0) {
      sequence.known[at.step].clock = now.clock = copy_of(now.clock);
      learn_end(now.clock, std::exchange(sequence.after, -1));
    }
    if (!sequence.loose) {
      sequence.known[at.step].settled = at.step;
      now.settled = at.step + 1;
    }
    if (const auto* signal = std::get_if<SignalStep>(&step)) {
      use(signal->rank, signal->index) = {at, -1};
    } else if (const auto* wait = std::get_if<WaitStep>(&step)) {
      if (wait->index >= gate_signal(0)) continue;
      now.clock = copy_of(now.clock);
      note_wait(now.clock, rank, wait->index, at);
    } else if (const auto* send = std::get_if<SendStep>(&step)) {
      sends_[{send->copy.to.rank, send->copy.to.area}] = at;
    } else if (const auto* raise = std::get_if<HostSignalStep>(&step)) {
      host_signals_[{raise->rank, raise->word}] = at;
    } else if (const auto* await = std::get_if<HostWaitStep>(&step)) {
      now.clock = copy_of(now.clock);
      learn(now.clock, host_signals_.at({rank, await->word}));
    } else {
      now.clock = copy_of(now.clock);
      learn(now.clock, sends_.at({rank, std::get<ReceiveStep>(step).copy.to.area}));
    }
  }
}

bool Ordering::is_of_scales(const Position& step) const {
  if (!plan_.a_scales || step.queue == kStream) return false;
  const Step& planned = plan_.ranks[step.rank].queues[step.queue].steps[step.step];
  const auto* copy = std::get_if<CopyStep>(&planned);
  return copy != nullptr && plan_.copies_scales(*copy);
}

// Kernel queues and workgroups alike finish a list's copies with one peer before the signal of a
// later one. Only scales rely on that, as no gate divides their lists.
bool Ordering::trails(const Position& copy, int signal) const {
  if (signal == copy.step + 1) return true;
  if (signal <= copy.step || !is_of_scales(copy)) return false;
  const std::vector<Step>& steps = plan_.ranks[copy.rank].queues[copy.queue].steps;
  const auto* latest = std::get_if<CopyStep>(&steps[signal - 1]);
  return latest != nullptr &&
         peer_of(*latest, copy.rank) == peer_of(std::get<CopyStep>(steps[copy.step]), copy.rank);
}

// Whether the copy is of a loose queue, and a signal that trails it is awaited by then.
bool Ordering::is_signalled_before(const Position& copy, const Mark& later) const {
  const Sequence& sequence = sequences_[mark(copy).sequence];
  if (!sequence.loose) return false;
  const int end = is_of_scales(copy) ? sequence.length : lesser(copy.step + 2, sequence.length);
  for (int step = copy.step + 1; step < end; ++step) {
    const auto* signal =
        std::get_if<SignalStep>(&plan_.ranks[copy.rank].queues[copy.queue].steps[step]);
    if (signal == nullptr || !trails(copy, step)) continue;
    for (int i = use(signal->rank, signal->index).waits; i >= 0; i = waits_[i].earlier) {
      const Mark& wait = waits_[i].at;
      if (wait.sequence == later.sequence ? wait.step < later.step : counts(wait, later))
        return true;
    }
  }
  return false;
}

}  // namespace ferry
