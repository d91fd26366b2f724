#include "runtime/plan/check/well_formed.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "runtime/plan/check/flaw.hpp"
#include "runtime/plan/check/slices.hpp"
#include "runtime/plan/walk.hpp"

namespace ferry {
namespace {

bool is_signal(int index) { return index >= 0 && index < kRoundSignals; }

template <typename Kind>
bool is_at(const RankPlan& part, int step) {
  return step < std::ssize(part.stream) && std::holds_alternative<Kind>(part.stream[step]);
}

void check_areas(const Plan& plan, int rank) {
  const std::vector<Area>& areas = plan.areas[rank];
  const auto end = [&](const Area& area) {
    return area.offset + plan.extent(area, greater(area.pitch, area.rect.columns));
  };
  for (size_t i = 0; i < areas.size(); ++i) {
    const Area& area = areas[i];
    require(area.tensor >= 0 && area.tensor < std::ssize(plan.tensors),
            "area {} of rank {} is of no tensor", i, rank);
    if (area.rect.area() == 0) continue;
    const bool fits = (area.rect.rows == 1 || area.pitch >= area.rect.columns) &&
                      end(area) <= plan.bytes_in(area.space) &&
                      (area.space != Space::kMailbox || plan.slices);
    require(area.offset >= 0 && (area.is_callers() || fits), "area {} of rank {} has no room", i,
            rank);
    for (const Area& other : std::span(areas).first(i)) {
      require(other.space != area.space || (area.is_callers() && other.tensor != area.tensor) ||
                  other.rect.area() == 0 || end(other) <= area.offset || end(area) <= other.offset,
              "area {} of rank {} overlaps another", i, rank);
    }
  }
}

void check_tiles(const TiledGemm& gemm, ferry_dtype a_dtype, int rank, int ranks) {
  const Schedule& schedule = *gemm.schedule;
  require(schedule.chunk_count >= 0 && schedule.chunk_count <= kMaxChunks &&
              schedule.output_chunk_count >= 0 && schedule.output_chunk_count <= kMaxOutputChunks,
          "rank {} receives {} chunks and sends {}", rank, schedule.chunk_count,
          schedule.output_chunk_count);
  for (const Arrival& chunk : std::span(schedule.chunks, schedule.chunk_count)) {
    require(chunk.k_begin % slice_alignment(a_dtype) == 0,
            "tiles of rank {} cannot wait at column {}", rank, chunk.k_begin);
  }
  require(schedule.tile_m > 0 && schedule.tile_n > 0 && schedule.group_m > 0 &&
              schedule.strip_count >= 0 && schedule.strip_count <= kMaxStrips &&
              schedule.first_column >= 0 &&
              schedule.first_column < ceil_div(schedule.n, schedule.tile_n),
          "the tiles of rank {} have no size or no order", rank);
  for (int pair = 0; pair < kMaxPairs; ++pair) {
    require(width_of_pair(schedule, pair) >= 0 && schedule.columns_after[kMaxPairs - 1] == 0,
            "the pairs of rank {} do not divide its columns", rank);
  }
  require(schedule.columns_after[0] == 0 ||
              (schedule.output_chunk_count == 0 && gemm.reach != Reach::kWritesAll &&
               gemm.reach != Reach::kWritesOwner),
          "rank {} sends a C that lies in several pairs", rank);
  require(
      !gemm.beside_handshake || (gemm.reach == Reach::kNothing && schedule.output_chunk_count == 0),
      "the GEMM of rank {} could use its peers or its gates during the handshake", rank);
  require(!gemm.handed || (gemm.reach == Reach::kNothing && schedule.output_chunk_count == 0),
          "the GEMM of rank {} has no threads to spare for the gathered A", rank);
  const std::array input{schedule.input_begin, schedule.input_end};
  std::span<const int32_t> bounds(input.data(), schedule.mixes_rows ? 0 : input.size());
  if (const Reach reach = gemm.reach; reach != Reach::kNothing) {
    require(std::ssize(gemm.remote) == ranks, "the GEMM of rank {} lacks its peers", rank);
    const std::span edges(schedule.edges, ranks + 1);
    require(reach == Reach::kWritesAll ||
                (edges.front() == 0 && std::ranges::is_sorted(edges) &&
                 edges.back() == (reach == Reach::kReadsColumns ? schedule.k : schedule.m)),
            "the edges of rank {} do not divide its matrix", rank);
    if (reach == Reach::kReadsRows || reach == Reach::kWritesOwner) bounds = edges;
  }
  std::array<Strip, kMaxStrips> room;
  const std::span strips(room.data(), schedule.strip_count);
  std::copy_n(schedule.strips, strips.size(), strips.begin());
  std::ranges::sort(strips, {}, &Strip::begin);
  int32_t row = 0;
  for (const Strip& strip : strips) {
    require(strip.begin == row && strip.end > row, "row {} of rank {} is not in exactly one tile",
            std::min(row, strip.begin), rank);
    require(!schedule.mixes_rows || strip.begin % schedule.tile_m == 0,
            "rank {} mixes rows in tiles that are out of line at row {}", rank, strip.begin);
    for (const int32_t bound : bounds) {
      require(bound <= strip.begin || bound >= strip.end ||
                  (bound - strip.begin) % schedule.tile_m == 0,
              "a tile of rank {} lies in two buffers at row {}", rank, bound);
    }
    row = strip.end;
  }
  require(row == schedule.m, "row {} of rank {} is not in exactly one tile", row, rank);

  int32_t sent = 0;
  for (const int32_t end : std::span(schedule.output_chunk_ends, schedule.output_chunk_count)) {
    require(end > sent && end <= tile_count(schedule), "an output chunk of rank {} has no tiles",
            rank);
    sent = end;
  }
}

// Returns the tensor whose sum it normalises.
int check_norm(const Plan& plan, const Sum& sum, int rank) {
  const Norm& norm = sum.norm;
  const Area &total = area_at(plan, sum.to.place), &residual = area_at(plan, norm.residual);
  const Tensor& normed = plan.tensors[area_at(plan, norm.normed).tensor];
  const int64_t columns = residual.rect.columns;
  require(sum.to.rect.columns == columns && total.rect.columns == columns &&
              (total.is_callers() || total.pitch == columns),
          "a norm of rank {} does not have whole, dense rows", rank);
  require(residual.space == Space::kInput && residual.tensor == total.tensor &&
              static_cast<bool>(norm.scales) == is_fp8(normed.dtype),
          "a norm of rank {} lacks its residual or its scales", rank);
  return normed.lies_over;
}

class FormChecker {
 public:
  explicit FormChecker(const Plan& plan)
      : plan_(plan),
        ranks_(static_cast<int>(plan.ranks.size())),
        raised_(ranks_),
        awaited_(ranks_) {}

  void run() {
    require(std::ssize(plan_.areas) == ranks_, "the plan lacks the areas of some ranks");
    for (int rank = 0; rank < ranks_; ++rank) check_areas(plan_, rank);
    for (int rank = 0; rank < ranks_; ++rank) {
      const RankPlan& part = plan_.ranks[rank];
      if (!part.passive) check_stream(rank);
      require(!part.passive || (part.stream.empty() && part.queues.empty()),
              "rank {} is passive, but has steps", rank);
    }
    if (plan_.slices) require_sound_slices(plan_, *plan_.slices);
    for (int rank = 0; rank < ranks_; ++rank) {
      if (raised_[rank] == awaited_[rank]) continue;
      for (int index = 0; index < gate_signal(0); ++index) {
        require(raised_[rank][index] || !awaited_[rank][index],
                "rank {} awaits signal {}, which nobody raises", rank, index);
        require(awaited_[rank][index] || !raised_[rank][index] || plan_.ranks[rank].passive,
                "signal {} of rank {} could land in its next round", index, rank);
      }
    }
    if (has_host_signals_) require_sound_host_signals(plan_);
    if (has_network_copies_) require_sound_network_copies(plan_);
  }

 private:
  void raise(int rank, int index, int sender) {
    require(rank >= 0 && rank < ranks_ && index >= 0 && index < gate_signal(0),
            "signal {} of rank {} does not exist", index, rank);
    require(!raised_[rank][index], "signal {} of rank {} is raised twice", index, rank);
    require(!plan_.nodes.apart(rank, sender), "rank {} signals rank {}, on another node", sender,
            rank);
    require(!plan_.through_host || plan_.slices || rank == sender,
            "rank {} signals the device of rank {}, without peer access", sender, rank);
    raised_[rank][index] = true;
    require(plan_.ranks[rank].senders[index] != kNobody,
            "signal {} of rank {} has no sender to name in a fault", index, rank);
  }

  struct QueueState {
    bool started = false, joined = false;
    Signals held_by;  // the waits that only a close step would release
  };

  // What one rank's stream has done so far.
  struct Progress {
    int rank;
    int step = 0;
    bool met = false, multiplied = false, paused = false;
    int moves = 0, lists = 0;     // that kernels need a table for
    int next_gate = sum_gate(0);  // that a sum may open
  };

  void check_stream(int rank) {
    const RankPlan& part = plan_.ranks[rank];
    Progress at{rank};
    queues_.assign(part.queues.size(), {});
    for (; at.step < std::ssize(part.stream); ++at.step) {
      const auto* copy = std::get_if<CopyStep>(&part.stream[at.step]);
      require(at.met || is_at<MeetStep>(part, at.step) ||
                  (copy != nullptr && copy->from.rank == rank &&
                   (area_at(plan_, copy->to).space == Space::kMailbox || copy->to.rank == rank)),
              "step {} of rank {} comes before the handshake", at.step, rank);
      std::visit([&](const auto& step) { this->check(at, step); }, part.stream[at.step]);
    }
    require(at.met, "rank {} has no handshake", rank);
    require(std::ranges::all_of(queues_, &QueueState::joined), "rank {} leaves a queue unjoined",
            rank);
    require(at.moves <= kMaxMoves && at.lists <= kMaxMoveLists, "rank {} has {} moves in {} lists",
            rank, at.moves, at.lists);
  }

  template <typename Other>
  static void check(Progress& /*at*/, const Other& /*step*/) {}

  void check(Progress& at, const MeetStep& meet) {
    require(!std::exchange(at.met, true), "rank {} has two handshakes", at.rank);
    require(std::exchange(early_, meet.early).value_or(meet.early) == meet.early,
            "only some ranks start early");
    if (!meet.early) return;
    require(!plan_.slices && !plan_.nodes.several(), "rank {} has no vacancy to go by", at.rank);
    // A peer that has not called may first need another kernel of this rank's device.
    require(!plan_.holds_device_for_peers(plan_.ranks[at.rank]),
            "the GEMM of rank {} could fill its device before a peer has called", at.rank);
  }

  void check(Progress& at, const PauseStep& /*step*/) const {
    require(!early_.value_or(false), "the kernels of rank {} could run before the handshake",
            at.rank);
    require(!std::exchange(at.paused, true), "rank {} pauses twice", at.rank);
  }

  void check_scales(const Place& scales, int rank) const {
    require(scales ? plan_.a_scales && area_at(plan_, scales).tensor == kAScales : !plan_.a_scales,
            "the GEMM of rank {} lacks the scales of its A", rank);
  }

  void check(Progress& at, const ComputeStep& step) const {
    const auto tiled = [&](const TiledGemm& gemm) {
      require(!std::exchange(at.multiplied, true), "rank {} has two GEMMs", at.rank);
      check_tiles(gemm, plan_.tensors.front().dtype, at.rank, ranks_);
      check_scales(gemm.scales, at.rank);
    };
    const auto vendor = [&](const VendorCall& call) {
      require(plan_.by_vendor(), "rank {} calls the vendor's GEMM beside Ferry's", at.rank);
      require(call.a.rect.row == call.c.rect.row && call.a.rect.rows == call.c.rect.rows &&
                  call.a.rect.columns == area_at(plan_, call.a.place).rect.columns,
              "a call of rank {} is not for whole rows", at.rank);
      check_scales(call.scales, at.rank);
    };
    const auto sum = [&](const Sum& each) {
      require(!each.terms.empty(), "a sum of rank {} lacks a term", at.rank);
      const bool in_turn = each.awaited.none() && each.gate == kNoSignal && !each.beside;
      require(in_turn || (plan_.issuer == FERRY_ISSUER_HOST && !plan_.slices),
              "a sum of rank {} has signals, but the host does not drive the queues", at.rank);
      require(!each.beside || is_at<ComputeStep>(plan_.ranks[at.rank], at.step - 1),
              "a sum of rank {} runs beside no kernel", at.rank);
      require(each.gate == kNoSignal ||
                  (each.gate >= at.next_gate && each.gate < sum_gate(kMaxSumGates)),
              "a sum of rank {} cannot open gate {}", at.rank, each.gate);
      at.next_gate = std::max(at.next_gate, each.gate + 1);
      const int tensor =
          each.norm ? check_norm(plan_, each, at.rank) : area_at(plan_, each.to.place).tensor;
      const bool may_be_finished = each.norm && each.terms.size() == 1;
      for (const Place& place : each.terms) {
        const Area& term = area_at(plan_, place);
        require(term.tensor == tensor && (term.addend != kWhole || may_be_finished),
                "a sum of rank {} takes what is none of its terms", at.rank);
      }
    };
    std::visit(Overloaded{tiled, vendor, sum}, step.kernel);
  }

  void check(Progress& at, const TellStep& tell) {
    for_each_told(tell, [&](int told) { raise(told, tell.index, at.rank); });
  }

  void check(Progress& at, const AwaitStep& await) { awaited_[at.rank] |= await.signals; }

  void require_queues(const Progress& at, int first, int count) const {
    require(first >= 0 && count > 0 && first + count <= std::ssize(queues_),
            "step {} of rank {} names queues that do not exist", at.step, at.rank);
  }

  void check(Progress& at, const JoinStep& join) {
    require_queues(at, join.first, join.count);
    for (int queue = join.first; queue < join.first + join.count; ++queue) {
      require(queues_[queue].started, "rank {} joins queue {} before starting it", at.rank, queue);
      require((queues_[queue].held_by & ~awaited_[at.rank]).none(),
              "after a fault, nothing would release queue {} of rank {}", queue, at.rank);
      queues_[queue].joined = true;
    }
  }

  void check(Progress& at, const StartStep& start) {
    const RankPlan& part = plan_.ranks[at.rank];
    require_queues(at, start.first, start.count);
    const TiledGemm* gemm = is_at<ComputeStep>(part, at.step + 1)
                                ? kernel_of<TiledGemm>(part.stream[at.step + 1])
                                : nullptr;
    require(!start.with_next || gemm != nullptr,
            "no GEMM follows the queues of rank {} that need one", at.rank);
    if (start.issuer == Issuer::kWorkgroups) {
      const int next = at.step + (start.with_next ? 2 : 1);
      const auto* join =
          is_at<JoinStep>(part, next) ? &std::get<JoinStep>(part.stream[next]) : nullptr;
      require(join != nullptr && join->first == start.first && join->count == start.count &&
                  plan_.mover_units > 0,
              "rank {} does not wait for its workgroups, or has none", at.rank);
    }
    const bool by_output_chunk = start.issuer == Issuer::kKernel && start.with_next;
    if (start.issuer != Issuer::kHost)
      at.lists += by_output_chunk ? gemm->schedule->output_chunk_count : start.count;
    for (int queue = start.first; queue < start.first + start.count; ++queue) {
      require(!queues_[queue].started, "rank {} starts queue {} twice", at.rank, queue);
      queues_[queue].started = true;
      check_queue(at, start, queue);
    }
  }

  void check_queue(Progress& at, const StartStep& start, int queue) {
    const RankPlan& part = plan_.ranks[at.rank];
    const std::vector<Step>& steps = part.queues[queue].steps;
    require(!steps.empty() && steps.size() < UINT16_MAX, "queue {} of rank {} has {} steps", queue,
            at.rank, steps.size());
    require(start.issuer != Issuer::kKernel || !start.with_next ||
                std::holds_alternative<WaitStep>(steps.front()),
            "no gate sets off queue {} of rank {}", queue, at.rank);
    const bool by_host = start.issuer == Issuer::kHost;
    size_t previous = std::variant_size_v<Step>;
    for (const Step& step : steps) {
      // A move is a wait, a copy and a signal, in the order of their types in Step.
      if (!by_host && step.index() <= std::exchange(previous, step.index())) ++at.moves;
      if (std::holds_alternative<CopyStep>(step)) continue;
      if (const auto* signal = std::get_if<SignalStep>(&step)) {
        raise(signal->rank, signal->index, at.rank);
      } else if (const auto* wait = std::get_if<WaitStep>(&step)) {
        check_wait(at.rank, start, queue, wait->index);
      } else if (std::holds_alternative<HostSignalStep>(step) ||
                 std::holds_alternative<HostWaitStep>(step)) {
        require(by_host && plan_.through_host, "queue {} of rank {} cannot signal in host memory",
                queue, at.rank);
        has_host_signals_ = true;
        if (const auto* await = std::get_if<HostWaitStep>(&step))
          check_wait(at.rank, start, queue, await->signal);
      } else {
        require(by_host, "queue {} of rank {} has a network copy, but the host does not drive it",
                queue, at.rank);
        has_network_copies_ = true;
      }
    }
  }

  void check_wait(int rank, const StartStep& start, int queue, int index) {
    require(is_signal(index), "rank {} awaits signal {}, which does not exist", rank, index);
    const bool gate = index >= gate_signal(0);
    require(gate ? start.with_next : start.issuer != Issuer::kKernel,
            "queue {} of rank {} cannot await signal {}", queue, rank, index);
    if (!gate && start.issuer == Issuer::kHost) queues_[queue].held_by.set(index);
  }

  const Plan& plan_;
  int ranks_;
  std::vector<Signals> raised_, awaited_;
  std::vector<QueueState> queues_;  // of the rank that is being checked
  std::optional<bool> early_;       // of the handshakes so far
  bool has_network_copies_ = false, has_host_signals_ = false;
};

}  // namespace

const Area& area_at(const Plan& plan, const Place& place) {
  require(place.rank >= 0 && place.rank < std::ssize(plan.areas) && place.area >= 0 &&
              place.area < std::ssize(plan.areas[place.rank]),
          "a step uses an area that does not exist");
  return plan.area(place);
}

void require_well_formed(const Plan& plan) { FormChecker(plan).run(); }

}  // namespace ferry
