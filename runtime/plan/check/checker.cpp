#include "runtime/plan/check/checker.hpp"

#include <algorithm>

#include "runtime/plan/check/flaw.hpp"
#include "runtime/plan/check/ordering.hpp"
#include "runtime/plan/check/well_formed.hpp"
#include "runtime/plan/compute.hpp"

namespace ferry {
namespace {

constexpr int kEnd = -1;

using Gates = std::bitset<kMaxGates>;

struct Access {
  Rect rect;
  Position at;
  const Effects* kernel = nullptr;  // of its step, if that computes
  bool idle_in_place = false;       // a copy that is left out if the output lies over the input
  Gates gates;                      // that its queue is sure to have passed
  int chunk = -1;                   // the signal that may prove it: a guess, to try first
  int next = kEnd;                  // in its list
};

// An area, with its lists of accesses. Writes are in the order of their first rows.
struct Use {
  const Area* area;
  Place place;
  bool shared;  // with the ranks of its node
  int reads = kEnd, writes = kEnd;
  int latest_write = kEnd;
};

std::string describe(const Rect& rect) {
  return fmt::format("rows {} to {}, columns {} to {}", rect.row, rect.row_end() - 1, rect.column,
                     rect.column_end() - 1);
}

class Checker {
 public:
  explicit Checker(const Plan& plan)
      : plan_(plan),
        ranks_(static_cast<int>(plan.ranks.size())),
        early_(std::ranges::any_of(plan.ranks, &RankPlan::starts_early)),
        effects_(plan),
        order_(plan, effects_),
        addends_(plan.tensors.size()) {
    size_t areas = 0, steps = 0;
    for (int rank = 0; rank < ranks_; ++rank) {
      const RankPlan& part = plan.ranks[rank];
      areas += plan.areas[rank].size();
      steps += part.stream.size();
      for (const QueuePlan& queue : part.queues) steps += queue.steps.size();
    }
    uses_.reserve(areas);
    accesses_.reserve(steps);
    for (int rank = 0; rank < ranks_; ++rank) {
      for (Place place{rank, 0}; const Area& area : plan.areas[rank]) {
        if (area.addend != kWhole) addends_[area.tensor] |= uint64_t{1} << area.addend;
        uses_.push_back({&area, place, is_shared(area, rank)});
        ++place.area;
      }
      first_use_[rank + 1] = static_cast<int>(uses_.size());
    }
  }

  void run() {
    for (const Position& at : order_.stuck()) {
      reject("rank {} is held up for ever, by a cycle of waits or an unopened gate", at.rank);
    }
    for (int rank = 0; rank < ranks_; ++rank) collect(rank);
    for (const Use& use : uses_) {
      check_writes(use);
      check_reads(use);
      require(&use != outlived_, "rank {} could reuse its buffer while rank {} still uses it",
              use.place.rank, outliver_);
      check_aliasing(use);
    }
    for (int rank = 0; rank < ranks_; ++rank) check_open_call(rank);
  }

 private:
  static bool outlasts_round(const Area& area) {
    return area.space == Space::kMailbox || area.space == Space::kHostBuffer;
  }

  bool is_shared(const Area& area, int rank) const {
    if (plan_.through_host) return outlasts_round(area);
    if (area.is_callers()) return plan_.in_heap(area);
    return area.space != Space::kStaging && !plan_.ranks[rank].passive;
  }

  Use& reach(const Place& place, const Rect& rect, const Position& at) {
    require(place.rank >= 0 && place.rank < ranks_ && place.area >= 0 &&
                place.area < first_use_[place.rank + 1] - first_use_[place.rank],
            "rank {} uses an area that does not exist", at.rank);
    Use& use = uses_[first_use_[place.rank] + place.area];
    require(place.rank == at.rank || (use.shared && !plan_.nodes.apart(at.rank, place.rank)),
            "rank {} cannot reach area {} of rank {}", at.rank, place.area, place.rank);
    require(place.rank == at.rank || !early_ || use.area->space == Space::kWorkspace,
            "rank {} could use a buffer of rank {} before that has called", at.rank, place.rank);
    if (rect.rows <= 0 || rect.columns <= 0 || !use.area->rect.contains(rect)) {
      reject("rank {} uses {}, which are empty or lie outside area {} of rank {}", at.rank,
             describe(rect), place.area, place.rank);
    }
    // This is reported after the area's other flaws, which are often its cause.
    if (!outlasts_round(*use.area) && !order_.finishes_within_round(at, place.rank) &&
        outlived_ == nullptr) {
      outlived_ = &use;
      outliver_ = at.rank;
    }
    return use;
  }

  // Both return the area's addend.
  int read(const Place& place, const Access& access) {
    Use& use = reach(place, access.rect, access.at);
    // Nothing writes an input, unless an output may lie over it.
    if (use.area->space != Space::kInput || plan_.aliasing != Aliasing::kNone)
      link(use.reads, access);
    return use.area->addend;
  }

  int write(const Place& place, const Access& access) {
    Use& use = reach(place, access.rect, access.at);
    require(use.area->space != Space::kInput, "rank {} overwrites the input of rank {}",
            access.at.rank, place.rank);
    require(use.area->space != Space::kHostBuffer || place.rank == access.at.rank,
            "rank {} writes the host buffer of rank {}", access.at.rank, place.rank);
    // Writes mostly come in rising runs, so the search starts at the latest.
    const auto precedes = [&](int other) {
      return other != kEnd && accesses_[other].rect.row <= access.rect.row;
    };
    int* place_in_list =
        precedes(use.latest_write) ? &accesses_[use.latest_write].next : &use.writes;
    while (precedes(*place_in_list)) place_in_list = &accesses_[*place_in_list].next;
    use.latest_write = link(*place_in_list, access);
    return use.area->addend;
  }

  // Puts the access where `from` points, and returns its index.
  int link(int& from, const Access& access) {
    const auto index = static_cast<int>(accesses_.size());
    const int next = std::exchange(from, index);  // before the vector can move
    accesses_.emplace_back(access).next = next;
    return index;
  }

  void collect(const CopyStep& copy, const Position& at, const Gates& gates = {}) {
    Access access{.rect = copy.rect, .at = at, .gates = gates, .chunk = copy.chunk};
    const int addend = read(copy.from, access);
    access.idle_in_place =
        copy.from.rank == copy.to.rank && plan_.area(copy.from).space == Space::kInput;
    require(write(copy.to, access) == addend, "rank {} copies one term of a sum to another's place",
            at.rank);
    require(plan_.area(copy.to).tensor == plan_.area(copy.from).tensor,
            "rank {} copies one tensor to another's place", at.rank);
  }

  // A step that reads terms is their sum. Any other makes the rank's own term, if there are terms.
  void collect(const ComputeStep& /*step*/, const Position& at) {
    const Effects& effects = effects_.at(at.rank, at.step);
    uint64_t terms = 0, missing = 0;
    for (const auto& [place, rect] : effects.reads) {
      const int addend = read(place, {rect, at, &effects});
      if (addend == kWhole && terms == 0) continue;
      missing = addends_[plan_.area(place).tensor] & ~terms;
      require(addend == std::countr_zero(missing) && missing != 0,
              "a sum of rank {} is not in rank order", at.rank);
      terms |= uint64_t{1} << addend;
      missing &= ~terms;
    }
    for (const auto& [place, rect] : effects.writes) {
      const int addend = write(place, {rect, at, &effects});
      require(missing == 0, "a sum of rank {} lacks a term", at.rank);
      require(addend == (terms != 0 || addends_[plan_.area(place).tensor] == 0 ? kWhole : at.rank),
              "rank {} puts its result in another's place", at.rank);
    }
  }

  template <typename Other>
  static void collect(const Other& /*step*/, const Position& /*at*/) {}

  void collect(int rank) {
    const RankPlan& part = plan_.ranks[rank];
    for (Position at{rank, kStream, 0}; at.step < std::ssize(part.stream); ++at.step) {
      std::visit([&](const auto& step) { this->collect(step, at); }, part.stream[at.step]);
    }
    for (int queue = 0; queue < std::ssize(part.queues); ++queue) {
      Position at{rank, queue, 0};
      Gates gates;
      for (const Step& step : part.queues[queue].steps) {
        // A network copy lasts from one step to the other, but no area is written twice in a round.
        if (const auto* copy = std::get_if<CopyStep>(&step)) {
          collect(*copy, at, gates);
        } else if (const auto* wait = std::get_if<WaitStep>(&step)) {
          // Kernels issue what follows each gate on its own.
          if (plan_.issuer != FERRY_ISSUER_HOST) gates.reset();
          if (wait->index >= gate_signal(0)) gates.set(wait->index - gate_signal(0));
        } else if (const auto* send = std::get_if<SendStep>(&step)) {
          read(send->copy.from, {plan_.area(send->copy.from).rect, at});
        } else if (const auto* receive = std::get_if<ReceiveStep>(&step)) {
          write(receive->copy.to, {plan_.area(receive->copy.to).rect, at});
        }
        ++at.step;
      }
    }
  }

  // Calls visit() for each access of a list.
  template <typename Visit>
  void for_each(int first, Visit visit) const {
    for (int i = first; i != kEnd; i = accesses_[i].next) visit(accesses_[i]);
  }

  // The same for those of the writes from `first` on that overlap the rectangle.
  template <typename Visit>
  void for_each_overlapping(int first, const Rect& rect, Visit visit) const {
    for (int i = first; i != kEnd && accesses_[i].rect.row < rect.row_end();
         i = accesses_[i].next) {
      const Rect& other = accesses_[i].rect;
      if (other.column < rect.column_end() && rect.column < other.column_end() &&
          rect.row < other.row_end()) {
        visit(accesses_[i]);
      }
    }
  }

  void check_writes(const Use& use) const {
    int64_t written = 0;
    for_each(use.writes, [&](const Access& write) {
      for_each_overlapping(write.next, write.rect, [&](const Access& other) {
        reject("{} of rank {} are written twice", describe(write.rect.intersection(other.rect)),
               use.place.rank);
      });
      written += write.rect.area();
    });
    if (use.area->space != Space::kOutput || written == use.area->rect.area()) return;
    // Passive ranks send none of their parts.
    const bool lacks_parts = use.shared && std::ranges::any_of(plan_.ranks, &RankPlan::passive);
    require(lacks_parts, "part of rank {}'s output is never written", use.place.rank);
  }

  void check_reads(const Use& use) const {
    if (use.area->space == Space::kInput) return;
    const Access* latest = nullptr;  // writes are apart, so one that holds a read is its only one
    for_each(use.reads, [&](const Access& read) {
      if (latest != nullptr && latest->rect.contains(read.rect)) {
        return require_arrived(*latest, read, use.place);
      }
      int64_t written = 0;
      for_each_overlapping(use.writes, read.rect, [&](const Access& write) {
        written += write.rect.overlap(read.rect);
        require_arrived(write, read, use.place);
        latest = &write;
      });
      require(written == read.rect.area(),
              "rank {} reads a part of rank {}'s tensor that is never written", read.at.rank,
              use.place.rank);
    });
  }

  // Whether the reader has passed gates of the writing kernel for all that they share. No two gates
  // of a kernel stand for the same element.
  static bool is_released(const Access& write, const Access& read, const Place& place) {
    if (write.kernel == nullptr || write.at.rank != read.at.rank) return false;
    const Rect shared = write.rect.intersection(read.rect);
    int64_t released = 0;
    for (const auto& [gate, piece, seconds] : write.kernel->opens) {
      const bool passed = read.kernel != nullptr ? read.kernel->awaits_first[gate]
                                                 : read.gates[gate - gate_signal(0)];
      if (passed && piece.place == place) released += piece.rect.overlap(shared);
    }
    return released == shared.area();
  }

  // One copy brings the scales of many chunks. Each scale needs a signal that proves that copy.
  bool are_guarded_scales(const Access& write, const Access& read, const Place& place) const {
    if (read.kernel == nullptr) return false;
    std::vector<Rect> proved;
    for (const auto& [signal, piece, seconds] : read.kernel->guarded_scales) {
      if (piece.place == place && piece.rect.overlap(write.rect) > 0 &&
          order_.proves(read.at.rank, signal, write.at)) {
        proved.push_back(piece.rect);
      }
    }
    return rest_of(write.rect.intersection(read.rect), proved).empty();
  }

  void require_arrived(const Access& write, const Access& read, const Place& place) const {
    const std::span<const Guard> awaits =
        read.kernel != nullptr ? read.kernel->awaits : std::span<const Guard>();
    const auto covers = [&](const Guard& guard) {
      return guard.piece.place == place && guard.piece.rect.contains(write.rect) &&
             order_.proves(read.at.rank, guard.signal, write.at);
    };
    const auto guess = static_cast<size_t>(write.chunk);
    if ((guess < awaits.size() && covers(awaits[guess])) ||
        order_.finishes_before(write.at, read.at) || std::ranges::any_of(awaits, covers) ||
        is_released(write, read, place) || are_guarded_scales(write, read, place)) {
      return;
    }
    reject("{} of rank {} could read {} of rank {} before they arrive",
           read.kernel != nullptr ? "a kernel" : "a copy", read.at.rank, describe(write.rect),
           place.rank);
  }

  // In a pause, the caller's kernels read each chunk of the output once its signal has risen.
  void check_open_call(int rank) const {
    bool pauses = false;
    Signals raised;
    for (const StreamStep& step : plan_.ranks[rank].stream) {
      pauses |= std::holds_alternative<PauseStep>(step);
      if (const auto* await = std::get_if<AwaitStep>(&step)) raised |= await->signals;
    }
    for (int use = first_use_[rank]; pauses && use < first_use_[rank + 1]; ++use) {
      if (uses_[use].area->space != Space::kOutput) continue;
      for_each(uses_[use].writes, [&](const Access& write) {
        const int c = write.chunk;
        require(write.at.queue == kStream ||
                    (c >= 0 && c < kMaxChunks && raised[c] && order_.proves(rank, c, write.at)),
                "the kernels of rank {} could read chunk {} before it arrives", rank, c);
      });
    }
  }

  bool is_sliced(const Position& at) const {
    return plan_.slices && at.step >= first_sliced_step(plan_, plan_.ranks[at.rank]);
  }

  bool lie_alike_or_apart(const Area& one, const Area& other) const {
    return one.offset == other.offset ||
           one.offset + plan_.extent(one, one.pitch) <= other.offset ||
           other.offset + plan_.extent(other, other.pitch) <= one.offset;
  }

  void check_aliasing(const Use& output) const {
    if (plan_.aliasing == Aliasing::kNone || output.area->space != Space::kOutput) return;
    const bool anywhere = plan_.aliasing == Aliasing::kAnyElements;
    const int other = plan_.tensors[output.area->tensor].lies_over;
    const int tensor = other >= 0 ? other : output.area->tensor;
    for (int input = first_use_[output.place.rank]; input < first_use_[output.place.rank + 1];
         ++input) {
      if (uses_[input].area->space != Space::kInput || uses_[input].area->tensor != tensor)
        continue;
      for_each(output.writes, [&](const Access& write) {
        for_each(uses_[input].reads, [&](const Access& read) {
          const bool harmless = !anywhere && (write.idle_in_place || read.at == write.at ||
                                              read.rect.overlap(write.rect) == 0);
          // Steps that run in slices follow each other only within a slice.
          const bool in_step = !anywhere || !is_sliced(read.at) ||
                               lie_alike_or_apart(*uses_[input].area, *output.area);
          require(harmless || (in_step && order_.finishes_before(read.at, write.at)),
                  "in place, the input of rank {} could be overwritten while rank {} reads it",
                  output.place.rank, read.at.rank);
        });
      });
    }
  }

  const Plan& plan_;
  int ranks_;
  bool early_;
  PlanEffects effects_;
  Ordering order_;
  std::vector<uint64_t> addends_;  // by tensor: the ranks that have a term in its sums
  std::vector<Use> uses_;
  std::array<int, kMaxRanks + 1> first_use_{};  // by rank
  std::vector<Access> accesses_;
  const Use* outlived_ = nullptr;  // an area that is still used when its rank leaves the round
  int outliver_ = -1;              // and by whom
};

}  // namespace

std::optional<std::string> find_flaw(const Plan& plan) {
  try {
    require_well_formed(plan);
    Checker(plan).run();
    return std::nullopt;
  } catch (Flaw& flaw) {
    return std::move(flaw.text);
  }
}

}  // namespace ferry
