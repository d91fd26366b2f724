#include "runtime/plan/checker.hpp"

#include <algorithm>
#include <span>

#include "runtime/plan/flaw.hpp"
#include "runtime/plan/footprint.hpp"
#include "runtime/plan/hops.hpp"
#include "runtime/plan/ordering.hpp"
#include "runtime/plan/well_formed.hpp"

namespace ferry {
namespace {

struct Access {
  Rect rect;
  Position at;
  bool by_gemm = false;
  bool idle_in_place = false;  // a copy that is left out if the output lies over the input
  int gate = -1;               // the latest that its queue awaited
};

struct Accesses {
  std::vector<Access> reads, writes;
};

std::string describe(const Rect& rect) {
  return fmt::format("rows {} to {}, columns {} to {}", rect.row, rect.row_end() - 1, rect.column,
                     rect.column_end() - 1);
}

class Checker {
 public:
  explicit Checker(const Plan& plan)
      : plan_(plan), ranks_(static_cast<int>(plan.ranks.size())), order_(plan) {
    for (const std::vector<Area>& areas : plan.areas) {
      accesses_.emplace_back(areas.size());
      for (const Area& area : areas)
        addends_ |= area.addend != kWhole ? uint64_t{1} << area.addend : 0;
    }
  }

  void run() {
    for (const Position& at : order_.stuck()) {
      require(false, "rank {} is held up for ever, by a cycle of waits or an unopened gate",
              at.rank);
    }
    for (int rank = 0; rank < ranks_; ++rank) collect(rank);
    for (int rank = 0; rank < ranks_; ++rank) {
      for (Place place{rank, 0}; place.area < std::ssize(plan_.areas[rank]); ++place.area) {
        check_writes(place);
        check_reads(place);
        check_lifetime(place);
        check_aliasing(place);
      }
    }
  }

 private:
  Accesses& accesses(const Place& place) { return accesses_[place.rank][place.area]; }
  const Accesses& accesses(const Place& place) const { return accesses_[place.rank][place.area]; }

  const Area& reach(const Place& place, const Access& access) const {
    const int rank = access.at.rank;
    require(place.rank >= 0 && place.rank < ranks_ && place.area >= 0 &&
                place.area < std::ssize(plan_.areas[place.rank]),
            "rank {} uses an area that does not exist", rank);
    const Area& area = plan_.area(place);
    const bool shared =
        !plan_.nodes.apart(rank, place.rank) && area.home != Home::kStaging &&
        (area.home == Home::kWorkspace ? !plan_.ranks[place.rank].passive : area.in_heap);
    require(place.rank == rank || shared, "rank {} cannot reach area {} of rank {}", rank,
            place.area, place.rank);
    if (access.rect.rows <= 0 || access.rect.columns <= 0 || !area.rect.contains(access.rect)) {
      require(false, "rank {} uses {}, which are empty or lie outside area {} of rank {}", rank,
              describe(access.rect), place.area, place.rank);
    }
    return area;
  }

  // Both return the area's addend.
  int read(const Place& place, const Access& access) {
    const Area& area = reach(place, access);
    accesses(place).reads.push_back(access);
    return area.addend;
  }

  int write(const Place& place, const Access& access) {
    const Area& area = reach(place, access);
    require(area.home != Home::kInput, "rank {} overwrites the input of rank {}", access.at.rank,
            place.rank);
    accesses(place).writes.push_back(access);
    return area.addend;
  }

  void collect(const CopyStep& copy, const Position& at, int gate = -1) {
    Access access{.rect = copy.rect, .at = at, .gate = gate};
    const int addend = read(copy.from, access);
    access.idle_in_place =
        copy.from.rank == copy.to.rank && plan_.area(copy.from).home == Home::kInput;
    require(write(copy.to, access) == addend, "rank {} copies one term of a sum to another's place",
            at.rank);
  }

  void collect(const ReduceStep& sum, const Position& at) {
    uint64_t missing = addends_;
    for (const Place& term : sum.from) {
      require(missing != 0 && read(term, {sum.rect, at}) == std::countr_zero(missing),
              "a sum of rank {} is not in rank order", at.rank);
      missing &= missing - 1;
    }
    require(write(sum.to, {sum.rect, at}) == kWhole && missing == 0,
            "a sum of rank {} lacks a term", at.rank);
  }

  void collect(const GemmStep& /*gemm*/, const Position& at) {
    const RankPlan& part = plan_.ranks[at.rank];
    for (const auto& [place, rect] : gemm_reads(part)) read(place, {rect, at, true});
    for (const auto& [place, rect] : gemm_writes(part)) write_product(place, {rect, at, true});
  }

  void collect(const MultiplyStep& call, const Position& at) {
    if (plan_.ranks[at.rank].product.c) return write_product(call.place, {call.rect, at});
    read(call.place, {call.rect, at});
  }

  void write_product(const Place& place, const Access& access) {
    require(write(place, access) == (addends_ != 0 ? access.at.rank : kWhole),
            "rank {} puts its product in another's place", access.at.rank);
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
      int gate = -1;
      for (const Step& step : part.queues[queue].steps) {
        if (const auto* wait = std::get_if<WaitStep>(&step)) gate = wait->index - gate_signal(0);
        if (const auto* copy = std::get_if<CopyStep>(&step)) collect(*copy, at, gate);
        // A hop lasts from one step to the other, but no area is written twice in a round.
        if (const auto* send = std::get_if<SendStep>(&step)) {
          read(send->hop.from, {plan_.area(send->hop.from).rect, at});
        }
        if (const auto* receive = std::get_if<ReceiveStep>(&step)) {
          write(receive->hop.to, {plan_.area(receive->hop.to).rect, at});
        }
        ++at.step;
      }
    }
  }

  void check_writes(const Place& place) const {
    const std::vector<Access>& writes = accesses(place).writes;
    int64_t written = 0;
    for (size_t i = 0; i < writes.size(); ++i) {
      const Rect& rect = writes[i].rect;
      const auto collides = [&](const Access& other) { return other.rect.overlap(rect) > 0; };
      if (std::ranges::any_of(std::span(writes).first(i), collides)) {
        require(false, "{} of rank {} are written twice", describe(rect), place.rank);
      }
      written += rect.area();
    }
    // Passive ranks compute no part of C.
    const bool lacks_parts = std::ranges::any_of(plan_.ranks, &RankPlan::passive) &&
                             std::ranges::any_of(plan_.ranks, [](const RankPlan& part) {
                               return static_cast<bool>(part.product.c);
                             });
    const Area& area = plan_.area(place);
    require(area.home != Home::kOutput || lacks_parts || written == area.rect.area(),
            "part of rank {}'s output is never written", place.rank);
  }

  void check_reads(const Place& place) const {
    if (plan_.area(place).home == Home::kInput) return;
    for (const Access& read : accesses(place).reads) {
      int64_t written = 0;
      for (const Access& write : accesses(place).writes) {
        const int64_t shared = write.rect.overlap(read.rect);
        if (shared == 0) continue;
        written += shared;
        if (order_.finishes_before(write.at, read.at) || tiles_await(write, read) ||
            has_departed(write, read))
          continue;
        require(false, "{} of rank {} could read {} of rank {} before they arrive",
                read.by_gemm ? "a tile" : "a step", read.at.rank, describe(write.rect), place.rank);
      }
      require(written == read.rect.area(),
              "rank {} reads a part of rank {}'s matrix that is never written", read.at.rank,
              place.rank);
    }
  }

  bool tiles_await(const Access& write, const Access& read) const {
    const Schedule& schedule = plan_.ranks[read.at.rank].schedule;
    for (int c = 0; read.by_gemm && c < schedule.chunk_count; ++c) {
      const Arrival& chunk = schedule.chunks[c];
      if (chunk.row_begin <= write.rect.row && write.rect.row_end() <= chunk.row_end &&
          chunk.k_begin <= write.rect.column && chunk.k_begin % kSliceAlignment == 0 &&
          order_.proves(read.at.rank, c, write.at)) {
        return true;
      }
    }
    return false;
  }

  bool has_departed(const Access& write, const Access& read) const {
    return write.by_gemm && write.at.rank == read.at.rank && read.gate >= 0 &&
           departure_rect(plan_.ranks[read.at.rank], read.gate).contains(read.rect);
  }

  void check_lifetime(const Place& place) const {
    const RankPlan& owner = plan_.ranks[place.rank];
    if (owner.passive) return;
    const Position end{place.rank, kStream, static_cast<int>(owner.stream.size())};
    for (const auto* list : {&accesses(place).reads, &accesses(place).writes}) {
      for (const Access& access : *list) {
        require(order_.finishes_before(access.at, end),
                "rank {} could reuse its buffer while rank {} still uses it", place.rank,
                access.at.rank);
      }
    }
  }

  void check_aliasing(const Place& output) const {
    if (plan_.aliasing == Aliasing::kNone || plan_.area(output).home != Home::kOutput) return;
    const bool anywhere = plan_.aliasing == Aliasing::kAnyElements;
    for (Place input{output.rank, 0}; input.area < std::ssize(plan_.areas[output.rank]);
         ++input.area) {
      if (plan_.area(input).home != Home::kInput) continue;
      for (const Access& write : accesses(output).writes) {
        for (const Access& read : accesses(input).reads) {
          const bool harmless = !anywhere && (write.idle_in_place || read.at == write.at ||
                                              read.rect.overlap(write.rect) == 0);
          require(harmless || order_.finishes_before(read.at, write.at),
                  "in place, the input of rank {} could be overwritten while rank {} reads it",
                  output.rank, read.at.rank);
        }
      }
    }
  }

  const Plan& plan_;
  int ranks_;
  Ordering order_;
  std::vector<std::vector<Accesses>> accesses_;  // by rank and area
  uint64_t addends_ = 0;                         // the ranks that have a term in the sums
};

}  // namespace

std::optional<std::string> find_flaw(const Plan& plan) {
  try {
    require_well_formed(plan);
    require_sound_hops(plan);
    Checker(plan).run();
    return std::nullopt;
  } catch (Flaw& flaw) {
    return std::move(flaw.text);
  }
}

}  // namespace ferry
