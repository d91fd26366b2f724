// Which steps of a plan are sure to have finished before which others start.
//
// Each stream and each queue is a sequence. A clock counts, for every sequence, the steps that are
// known to have finished; it changes only where a sequence waits, so steps share it in between.
#pragma once

#include <map>
#include <memory>

#include "runtime/plan/walk.hpp"

namespace ferry {

class Ordering {
 public:
  // The plan must be well formed.
  Ordering(const Plan& plan, const PlanEffects& effects);

  // Where the plan hangs. If it does, nothing else here may be asked.
  const std::vector<Position>& stuck() const { return stuck_; }

  bool finishes_before(const Position& step, const Position& later) const {
    return finishes_before(step, mark(later));
  }
  // Before the stream of `rank` has ended. That of a passive rank never does.
  bool finishes_within_round(const Position& step, int rank) const {
    const Sequence& stream = sequences_[first_[rank]];
    return stream.length == 0 || finishes_before(step, Mark{first_[rank], stream.length});
  }
  // Whether signal `index` of `rank`, which is raised, rises only after the step has finished.
  bool proves(int rank, int index, const Position& step) const {
    const Mark raiser = use(rank, index).raiser;
    const bool own_signal = raiser.sequence == mark(step).sequence && trails(step, raiser.step);
    return own_signal || finishes_before(step, raiser);
  }

 private:
  using Clock = int;  // where its counts start in clocks_
  struct Mark {
    int sequence, step;
  };
  // At the start of a step.
  struct Knowledge {
    Clock clock;
    int settled;  // steps of its own sequence
  };
  struct Sequence {
    Knowledge* known;            // by step, and one more for the end
    int length;                  // in steps
    int reached = 0;             // of a stream: the steps noted so far
    bool loose = false;          // a signal proves only the copies that it trails()
    Knowledge before_kernels{};  // of a stream: at the start of its latest step that waits its turn
    int after = -1;  // of a queue: the sequence that its first command but a copy waits for
  };
  struct SignalUse {
    Mark raiser;
    int waits;  // the latest in waits_, or -1; listed only if the raiser's sequence is loose
  };
  struct Wait {
    Mark at;
    int earlier;
  };

  Mark mark(const Position& at) const { return {first_[at.rank] + 1 + at.queue, at.step}; }
  Knowledge& known(const Mark& at) const { return sequences_[at.sequence].known[at.step]; }
  SignalUse& use(int rank, int index) const { return uses_[rank * gate_signal(0) + index]; }

  bool counts(const Mark& step, const Mark& later) const {
    const Knowledge& then = known(later);
    return step.step <
           (step.sequence == later.sequence ? then.settled : clocks_[then.clock + step.sequence]);
  }
  bool finishes_before(const Position& step, const Mark& later) const {
    return counts(mark(step), later) || is_signalled_before(step, later);
  }
  bool is_of_scales(const Position& step) const;
  // Whether a signal at this step of the copy's queue proves it, whatever runs the queue.
  bool trails(const Position& copy, int signal) const;
  bool is_signalled_before(const Position& copy, const Mark& later) const;

  void note_stream_step(const Position& at, const PlanEffects& effects);
  void note_queue_steps(const Run& run);
  void note_wait(Clock clock, int rank, int index, const Mark& at);
  Clock copy_of(Clock clock);
  void learn(Clock clock, const Mark& other);
  void learn_end(Clock clock, int sequence);

  const Plan& plan_;
  std::array<int, kMaxRanks> first_{};  // the number of each rank's stream; its queues follow
  std::vector<Sequence> sequences_;
  // Clearing these would cost more than the rest. Each element is written before it is read: a
  // step's knowledge when the step before it is noted, and a signal's use when it is raised.
  std::unique_ptr<Knowledge[]> known_;
  std::unique_ptr<SignalUse[]> uses_;
  std::vector<Wait> waits_;
  std::map<std::pair<int, int>, Mark> sends_;         // by the rank and area at which they end
  std::map<std::pair<int, int>, Mark> host_signals_;  // by rank and word
  std::vector<uint16_t> clocks_;
  Clock learnt_ = 0;  // a clock that the newest one is known to include
  Clock met_ = -1;
  std::vector<Position> stuck_;
};

}  // namespace ferry
