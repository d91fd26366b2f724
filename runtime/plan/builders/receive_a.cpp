#include "runtime/plan/builders/receive_a.hpp"

#include <algorithm>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <tuple>

#include "kernels/common/hand_over.hpp"
#include "runtime/plan/builders/node_transfers.hpp"
#include "runtime/plan/builders/queue_builder.hpp"
#include "runtime/plan/builders/scale_transfers.hpp"
#include "runtime/plan/choose/gemm_method.hpp"
#include "runtime/plan/cut/tiling.hpp"
#include "runtime/plan/cut/vendor_calls.hpp"

namespace ferry {
namespace {

constexpr int kGroupRows = 2048;  // with a wave of tiles, about as tall as it is wide

// When a rank copies its own part of A to where its GEMM finds the peers' parts.
enum class Staging {
  kNone,
  kBeforeHandshake,  // so that peers may read it there
  kAfterHandshake,   // beside the transfers, for its own GEMM alone
};

// Every rank's copy for its peers has the same pitch, as a GEMM that reads them all needs.
int64_t lent_pitch(const GemmProblem& problem) {
  return workspace_pitch(problem.k.largest(), problem.a_dtype);
}

class ReceiveBuilder {
 public:
  ReceiveBuilder(const GemmProblem& problem, const Hardware& hardware, Plan& plan)
      : problem_(problem),
        hardware_(hardware),
        plan_(plan),
        ranks_(problem.ranks),
        by_columns_(problem.op().a == FERRY_DIMENSION_K),
        issuer_(issuer_of(plan)),
        delivery_{ring() ? 1 : hardware.rates.queues, pulls(), issuer_ == Issuer::kHost, ring()},
        members_(ranks_),
        gemms_(problem.passive_peers ? 1 : ranks_) {}

  void run(const CutIntoChunks& cut) {
    plan_.tensors[kA].input_in_heap = pulls_in_place();
    for (int rank = 0; rank < ranks_; ++rank) lay_out(rank);
    if (problem_.moves_scales())
      scales_ = std::make_unique<ScaleTransfers>(problem_, hardware_.rates, plan_);
    for (int rank = 0; rank < (problem_.gathers_a() ? 1 : ranks_); ++rank) {
      for (const Member& owner : members_) {
        shards_.push_back(plan_.area(owner.input).rect.intersection(members_[rank].wanted));
      }
    }
    if (plan_.nodes.several()) spread_across_nodes();
    for (int rank = 0; rank < ranks_; ++rank) {
      if (!plan_.ranks[rank].passive) receive(rank, cut);
    }
    if (!plan_.by_vendor()) choose_tiles();
    for (int d = 0; d < ranks_; ++d) {
      const int rank = after(problem_.rank, d);  // its own tiles first
      if (plan_.ranks[rank].passive) continue;
      if (plan_.by_vendor()) {
        members_[rank].staging = choose_vendor_staging(rank);
      } else {
        tile(rank, plan_.kernel, plan_.workers);
        start_together(*gemm_of(rank).schedule, plan_.kernel);
      }
      write_stream(rank);
    }
  }

 private:
  struct Member {
    Rect wanted;  // of A
    Place input, gathered, output, c;
    Place lent;  // where peers that pull find its part
    std::vector<Chunk> chunks;
    std::vector<int> signals;      // by chunk
    std::vector<double> arrivals;  // by signal
    std::vector<Rect> calls;       // of the vendor's GEMM
    Staging staging = Staging::kNone;
  };

  // Says yes once for each peer, if a queue has scales to copy ahead of its first chunk.
  class ScalesAhead {
   public:
    explicit ScalesAhead(const ReceiveBuilder& builder)
        : due_(builder.scales_ && builder.scales_->take_queues() ? UINT64_MAX : 0) {}

    bool of(int peer) {
      return (std::exchange(due_, due_ & ~(uint64_t{1} << peer)) >> peer & 1) != 0;
    }

   private:
    uint64_t due_;
  };

  bool pulls() const { return plan_.direction == FERRY_DIRECTION_PULL; }
  bool ring() const { return plan_.route == FERRY_ROUTE_RING; }
  bool loads() const { return plan_.mover == FERRY_MOVER_LOAD && ranks_ > 1; }
  TiledGemm& gemm_of(int rank) { return gemms_[problem_.passive_peers ? 0 : rank]; }
  int after(int rank, int distance) const { return (rank + ranks_ + distance) % ranks_; }

  // What each rank has of the A that the receiver wants.
  std::span<const Rect> shards_for(int receiver) const {
    return std::span(shards_).subspan(std::ssize(shards_) > ranks_ ? receiver * ranks_ : 0, ranks_);
  }
  const Rect& own_shard(int rank) const { return shards_for(rank)[rank]; }

  // A pull that the caller did not ask for must not need the same place on every rank.
  bool pulls_in_place() const {
    const Tuning& tuning = problem_.tuning;
    return pulls() && problem_.in_heap && !(loads() && problem_.ld_differs) &&
           (problem_.passive_peers || tuning.mover != FERRY_MOVER_AUTO ||
            tuning.direction != FERRY_DIRECTION_AUTO);
  }
  bool lends_gathered(int rank) const {
    return pulls() && members_[rank].lent == members_[rank].gathered;
  }

  // Only a rank that pulls can have its chunks land elsewhere without its peers knowing.
  bool lands_in_output() const {
    const ferry_phases phases = problem_.tuning.phases;
    return problem_.hands_over_a && problem_.gathered_suits && pulls() && !loads() &&
           (phases == FERRY_PHASES_OVERLAPPED || phases == FERRY_PHASES_SERIAL);
  }

  void lay_out(int rank) {
    Member& member = members_[rank];
    const Rect own = problem_.a_of(rank);
    member.wanted = problem_.factor_of(rank);
    plan_.areas[rank].reserve(4);
    member.lent = member.input = plan_.add_area(rank, {kA, Space::kInput, own});
    if (plan_.ranks[rank].passive) return;
    member.c = plan_.add_area(rank, {kC, Space::kOutput, problem_.c_of(rank)});
    if (ranks_ == 1) return;
    member.gathered = plan_.add_workspace(rank, kA, member.wanted);
    if (pulls() && !pulls_in_place()) {
      member.lent =
          problem_.gathers_a()
              ? member.gathered
              : plan_.allocate(rank, {kA, Space::kWorkspace, own, 0, lent_pitch(problem_)});
    }
    if (lands_in_output()) {
      member.gathered = member.output = plan_.add_area(rank, {kA, Space::kOutput, member.wanted});
    }
  }

  void spread_across_nodes() {
    std::vector<std::vector<Rect>> cuts;
    cuts.reserve(ranks_);
    for (const Rect& shard : shards_) cuts.push_back(cut_for_nodes(problem_, shard));
    transfers_.emplace(plan_, hardware_.rates);
    std::vector<std::vector<Chunk>> chunks = transfers_->spread(
        cuts, 0, [&](int owner) { return members_[owner].input; },
        [&](int rank) { return members_[rank].gathered; }, scales_.get());
    for (int rank = 0; rank < ranks_; ++rank) members_[rank].chunks = std::move(chunks[rank]);
  }

  // The vendor's GEMM cannot share a launch with workgroups that copy, so it follows them.
  bool overlaps() const {
    return problem_.tuning.phases == FERRY_PHASES_OVERLAPPED &&
           (!plan_.by_vendor() || (ranks_ > 1 && issuer_ != Issuer::kWorkgroups));
  }

  std::vector<Rect> cut_calls(int rank) const {
    const Member& self = members_[rank];
    const Rates& rates = hardware_.rates;
    if (!overlaps()) return {self.wanted};
    return transfers_ ? calls_on_chunks(problem_, rates, own_shard(rank), self.chunks, rank)
                      : calls_on_arrival(problem_, rates, shards_for(rank), rank, delivery_.queues);
  }

  void receive(int rank, const CutIntoChunks& cut) {
    Member& member = members_[rank];
    TiledGemm& gemm = gemm_of(rank);
    Schedule& schedule = *gemm.schedule;
    const Rect& wanted = member.wanted;
    gemm.multiply(problem_.product_of(rank), wanted, member.input, member.c);
    const std::array widths = problem_.widths_of(rank);
    std::exclusive_scan(widths.rbegin(), widths.rend(), std::rbegin(schedule.columns_after), 0);
    gemm.gathered = member.gathered;
    gemm.beside_handshake = !loads();
    if (scales_) gemm.scales = scales_->gathered(rank);
    if (problem_.a_span() == ScaleSpan::kOwner)
      std::ranges::copy(plan_.a_scales->edges, schedule.edges);
    // After the staging, whose areas' numbers name the network copies: a peer may not want A.
    if (problem_.hands_over_a && !member.output) {
      member.output = plan_.add_area(rank, {kA, Space::kOutput, wanted});
    }
    if (loads()) return read_at_owners(gemm);

    if (plan_.by_vendor()) member.calls = cut_calls(rank);
    if (!transfers_) {
      member.chunks = plan_.by_vendor() ? chunks_of_calls(member.calls, shards_for(rank), rank,
                                                          delivery_.shares_signals())
                                        : cut(shards_for(rank), rank, delivery_);
    }
    member.signals.reserve(member.chunks.size());
    member.arrivals.reserve(member.chunks.size());
    int64_t row = wanted.rows, column = wanted.columns;  // the first, of chunks that share a signal
    const int64_t step = slice_alignment(problem_.a_dtype);
    ScalesAhead ahead(*this);
    double delay = 0;  // by the scales so far
    for (const Chunk& chunk : member.chunks) {
      if (ahead.of(chunk.owner)) delay += seconds_for_scales(chunk.owner, rank);
      member.signals.push_back(schedule.chunk_count);
      row = std::min(row, chunk.rect.row - wanted.row);
      column = std::min(column, chunk.rect.column);
      if (chunk.shares_next_signal) continue;
      schedule.chunks[schedule.chunk_count++] = {
          static_cast<int32_t>(std::exchange(row, wanted.rows)),
          static_cast<int32_t>(chunk.rect.row_end() - wanted.row),
          static_cast<int32_t>(std::exchange(column, wanted.columns) / step * step)};
      member.arrivals.push_back(chunk.arrival + delay);
    }
    plan_.ranks[rank].chunks_received = schedule.chunk_count;
  }

  // What they add to the transfer, if the queues share it evenly.
  double seconds_for_scales(int owner, int rank) const {
    const CopyStep copy = scales_->copy(owner, owner, rank);
    const Rates& rates = hardware_.rates;
    const auto bytes = static_cast<double>(plan_.bytes({copy.to, copy.rect}));
    return (rates.chunk_seconds + bytes / rates.link_bytes_per_second) / delivery_.queues;
  }

  void read_at_owners(TiledGemm& gemm) const {
    gemm.reach = by_columns_ ? Reach::kReadsColumns : Reach::kReadsRows;
    const std::vector<int32_t>& counts = (by_columns_ ? problem_.k : problem_.m).counts;
    std::inclusive_scan(counts.begin(), counts.end(), gemm.schedule->edges + 1);
    for (const Member& owner : members_) gemm.remote.push_back(owner.lent);
  }

  // ---- Tiles ----

  void choose_tiles() {
    const Member& self = members_[problem_.rank];
    const Schedule& schedule = *gemm_of(problem_.rank).schedule;
    double least = std::numeric_limits<double>::infinity();
    choose_kernel(problem_, hardware_, plan_, [&](const GemmKernel& kernel, int workers) {
      const double bound =
          loads() ? 0 : least_cost(schedule, self.arrivals, kernel, workers + freed_movers(kernel));
      const double cost = bound < least ? tile(problem_.rank, kernel, workers) : bound;
      least = std::min(least, cost);
      return cost;
    });
  }

  Staging choose_staging(int rank, const GemmKernel& kernel) const {
    const Rect& shard = own_shard(rank);
    const int64_t rows = members_[rank].wanted.rows;
    if (shard.area() == 0 || ranks_ == 1) return Staging::kNone;
    if (lends_gathered(rank)) return Staging::kBeforeHandshake;
    if (loads()) return Staging::kNone;
    if (by_columns_) return Staging::kAfterHandshake;
    // Read in place, the shard's edges are edges of tiles too, unless the kernel mixes rows.
    const auto tiles = [&](int64_t some) { return ceil_div<int64_t>(some, kernel.tile_m); };
    const bool more_tiles =
        tiles(shard.row) + tiles(shard.rows) + tiles(rows - shard.row_end()) > tiles(rows);
    const bool in_place =
        problem_.in_place == InPlace::kAlways ||
        (problem_.in_place == InPlace::kIfNoMoreTiles && (!more_tiles || kernel.mixes_rows));
    return in_place ? Staging::kNone : Staging::kAfterHandshake;
  }

  Staging choose_vendor_staging(int rank) const {
    const Rect& shard = own_shard(rank);
    if (shard.area() == 0 || ranks_ == 1) return Staging::kNone;
    if (lends_gathered(rank)) return Staging::kBeforeHandshake;
    if (problem_.in_place != InPlace::kNever && std::ranges::count(members_[rank].calls, shard) > 0)
      return Staging::kNone;
    // Nothing runs beside workgroups, so there the copy may as well precede the wait for peers.
    return issuer_ == Issuer::kWorkgroups ? Staging::kBeforeHandshake : Staging::kAfterHandshake;
  }

  // The copying workgroups that turn to tiles. They are done once the last chunk has arrived.
  int freed_movers(const GemmKernel& kernel) const {
    const bool beside = problem_.tuning.phases == FERRY_PHASES_OVERLAPPED;
    return beside && kernel.movers_multiply && plan_.mover == FERRY_MOVER_CU ? plan_.mover_units
                                                                             : 0;
  }

  // Returns the cost of that kernel.
  double tile(int rank, const GemmKernel& kernel, int workers) {
    workers += freed_movers(kernel);
    Member& member = members_[rank];
    Schedule& schedule = *gemm_of(rank).schedule;
    const Rect shard = own_shard(rank).shifted(-member.wanted.row, 0);
    member.staging = choose_staging(rank, kernel);
    if (schedule.m == 0) return 0;
    const bool in_place = member.staging == Staging::kNone && shard.area() > 0 && !loads();
    schedule.input_begin = in_place ? static_cast<int32_t>(shard.row) : 0;
    schedule.input_end = in_place ? static_cast<int32_t>(shard.row_end()) : 0;
    schedule.group_m = problem_.tuning.group_m != 0 ? problem_.tuning.group_m
                                                    : ceil_div(kGroupRows, kernel.tile_m);
    schedule.mixes_rows = in_place && kernel.mixes_rows && ranks_ > 1;
    // A peer's parts of K matter only to estimates, so they are not worth choosing anew.
    if (rank != problem_.rank && !loads()) {
      lay_strips(schedule, member.arrivals, kernel, workers);
      schedule.k_parts = own_parts_;
      return 0;
    }
    // Where every rank computes the same C, all sum it in the same order.
    const bool may_split = problem_.op().c != FERRY_DIMENSION_NONE && !loads();
    const double cost = lay_strips_and_parts(schedule, member.arrivals, kernel, workers, may_split);
    own_parts_ = schedule.k_parts;
    if (!loads()) return cost;

    if (!by_columns_) lay_shard_strips(schedule, rank, ranks_);
    const double bytes = static_cast<double>(member.wanted.area() - shard.area()) *
                         problem_.a_bytes() * tiles_across(schedule, kernel.tile_n);
    const double link = bytes / hardware_.rates.link_bytes_per_second;
    const double gemm = gemm_finish(schedule, {}, kernel, workers);
    return std::max(link, gemm) + kWorkWeight * gemm;
  }

  // ---- Queues ----

  // A rank serves its nearest peer first, so that every rank receives from a different one.
  QueueBuilder push(int rank) const {
    struct Push {
      double turn;
      int distance, receiver, chunk;
    };
    std::vector<Push> pushes;
    pushes.reserve(members_[after(rank, -1)].chunks.size());
    for (int d = 1; d < ranks_; ++d) {
      const int owner = ring() ? after(rank, d - 1) : rank;
      const int receiver = after(rank, ring() ? -1 : -d);
      const Member& peer = members_[receiver];
      for (const Chunk& chunk : peer.chunks) {
        if (chunk.owner != owner) continue;
        // Columns go block by block, and rows as their receivers expect them.
        const auto row = static_cast<double>(chunk.rect.row - peer.wanted.row);
        pushes.push_back({by_columns_ ? row : chunk.arrival, d, receiver,
                          static_cast<int>(&chunk - peer.chunks.data())});
      }
    }
    if (by_columns_ || !ring()) {
      std::ranges::sort(pushes, {}, [](const Push& push) {
        return std::tuple(push.turn, push.distance, push.chunk);
      });
    }

    QueueBuilder queues(rank, ranks_, hardware_.rates.queues);
    const Member& self = members_[rank];
    Signals awaited;
    ScalesAhead ahead(*this);
    for (const Push& push : pushes) {
      const Chunk& chunk = members_[push.receiver].chunks[push.chunk];
      std::vector<Step>& steps = queues.to(push.receiver);
      for (int c = 0; chunk.owner != rank && c < std::ssize(self.chunks); ++c) {
        if (awaited[c] || self.chunks[c].rect.overlap(chunk.rect) == 0) continue;
        awaited.set(c);
        steps.emplace_back(WaitStep{c});
      }
      if (ahead.of(ring() ? chunk.owner : push.receiver)) {
        steps.emplace_back(scales_->copy(chunk.owner, rank, push.receiver));
      }
      steps.emplace_back(CopyStep{members_[push.receiver].gathered,
                                  chunk.owner == rank ? self.input : self.gathered, chunk.rect,
                                  push.chunk});
      steps.emplace_back(SignalStep{push.receiver, push.chunk});
    }
    return queues;
  }

  QueueBuilder pull(int rank) const {
    QueueBuilder queues(rank, ranks_, hardware_.rates.queues);
    const Member& self = members_[rank];
    std::array<int64_t, kMaxRanks> missing{};
    std::ranges::transform(shards_for(rank), missing.begin(), &Rect::area);
    // An owner may go once it is told, so the signal for its last rows comes first.
    std::vector<int> untold;
    ScalesAhead ahead(*this);
    for (size_t c = 0; c < self.chunks.size(); ++c) {
      const Chunk& chunk = self.chunks[c];
      std::vector<Step>& steps = queues.to(chunk.owner);
      if (ahead.of(chunk.owner)) steps.emplace_back(scales_->copy(chunk.owner, chunk.owner, rank));
      steps.emplace_back(
          CopyStep{self.gathered, members_[chunk.owner].lent, chunk.rect, self.signals[c]});
      missing[chunk.owner] -= chunk.rect.area();
      if (missing[chunk.owner] == 0 && issuer_ == Issuer::kHost && !problem_.passive_peers) {
        untold.push_back(chunk.owner);
      }
      if (chunk.shares_next_signal) continue;
      steps.emplace_back(SignalStep{rank, self.signals[c]});
      for (const int owner : untold) steps.emplace_back(SignalStep{owner, done_signal(rank)});
      untold.clear();
    }
    return queues;
  }

  // The blocks of columns that several ranks share, which a GEMM cannot read at their owners.
  QueueBuilder pull_shared_blocks(int rank) const {
    QueueBuilder queues(rank, ranks_, 1);
    const Member& self = members_[rank];
    const std::span<const Rect> shards = shards_for(rank);
    int64_t done = 0;
    for (const Rect& first : shards) {
      const int64_t edge = first.column_end();
      if (edge % kSliceAlignment == 0 || edge == self.wanted.columns || edge < done) continue;
      const Rect block{self.wanted.row, self.wanted.rows, edge / kSliceAlignment * kSliceAlignment,
                       kSliceAlignment};
      done = block.column_end();
      for (int owner = 0; owner < ranks_; ++owner) {
        const CopyStep copy{self.gathered, members_[owner].lent, block.intersection(shards[owner])};
        if (copy.rect.area() > 0 && copy.from != copy.to) queues.to(owner).emplace_back(copy);
      }
    }
    return queues;
  }

  // ---- The stream ----

  // The vendor's GEMM follows a wait for the chunks of some rows, with a call for each pair.
  void multiply(int rank) {
    Member& self = members_[rank];
    RankPlan& part = plan_.ranks[rank];
    if (!plan_.by_vendor()) {
      if (gemm_hands_over(rank)) gemm_of(rank).handed = std::exchange(self.output, {});
      return append(part, std::move(gemm_of(rank)));
    }
    const bool idles = self.output && overlaps() && link_is_slower(rank);
    const std::array widths = problem_.widths_of(rank);
    for (const Rect& call : self.calls) {
      AwaitStep await;
      for (size_t c = 0; c < self.chunks.size() && overlaps(); ++c) {
        if (self.chunks[c].rect.overlap(call) > 0) await.signals.set(self.signals[c]);
      }
      append(part, await);
      const bool in_place = self.staging == Staging::kNone && call == own_shard(rank);
      const Place& a = in_place ? self.input : self.gathered;
      for (int pair = 0; pair < kMaxPairs; ++pair) {
        if (widths[pair] > 0) call_vendor(rank, a, call, pair);
      }
      const CopyStep rows{self.output, a, call};
      if (idles && rows.to != rows.from) append(part, rows);
    }
    if (idles) self.output = {};
  }

  // A library takes one scale for a whole A, and each rank may have its own.
  void call_vendor(int rank, const Place& a, const Rect& rows, int pair) {
    const bool by_owner = scales_ && problem_.a_scaling == FERRY_SCALING_TENSOR;
    for (const Rect& shard : by_owner ? shards_for(rank) : std::span(&rows, 1)) {
      const Rect part = rows.intersection(shard);
      if (part.area() == 0) continue;
      VendorCall call = vendor_call(problem_, hardware_.rates, a, members_[rank].c, part, pair);
      if (scales_) call.scales = scales_->gathered(rank);
      append(plan_.ranks[rank], call);
    }
  }

  bool link_is_slower(int rank) const {
    const Rates& rates = hardware_.rates;
    const Rect& wanted = members_[rank].wanted;
    const auto bytes =
        static_cast<double>((wanted.area() - own_shard(rank).area()) * problem_.a_bytes());
    return bytes / (delivery_.queues * rates.link_bytes_per_second) >
           2.0 * static_cast<double>(wanted.area()) * problem_.n.count(rank) / rates.gemm_flops;
  }

  // Whether the GEMM's spare threads would have filled the caller's gathered A sooner than a copy
  // after it.
  bool gemm_hands_over(int rank) {
    const Member& self = members_[rank];
    if (!self.output || !problem_.gathered_suits || !overlaps() || loads()) return false;
    const Schedule& schedule = *gemm_of(rank).schedule;
    const Rates& rates = hardware_.rates;
    const int64_t rows =
        self.gathered == self.output ? schedule.input_end - schedule.input_begin : schedule.m;
    const int64_t row_bytes = schedule.k * problem_.a_bytes();
    const double instead =
        gemm_finish(schedule, self.arrivals, plan_.kernel, plan_.workers) + rates.launch_seconds +
        2.0 * static_cast<double>(rows * row_bytes) / rates.memory_bytes_per_second;
    const auto workers = static_cast<double>(lesser<int64_t>(plan_.workers, tile_count(schedule)));
    return static_cast<double>(rows * round_up<int64_t>(row_bytes, kHandedBytes)) <
           instead * workers * plan_.kernel.handed_bytes_per_second;
  }

  // Fills the caller's gathered A, unless multiply() has.
  void hand_over(int rank) {
    const Member& self = members_[rank];
    RankPlan& part = plan_.ranks[rank];
    if (!self.output) return;
    if (self.gathered != self.output || self.staging == Staging::kNone) {
      append(part, CopyStep{self.output, self.input, own_shard(rank)});
    }
    if (self.gathered == self.output) return;
    if (!loads())
      return copy_around(part, self.output, self.gathered, self.wanted, own_shard(rank));
    for (int d = 1; d < ranks_; ++d) {
      const int owner = after(rank, d);
      append(part, CopyStep{self.output, members_[owner].lent, shards_for(rank)[owner]});
    }
  }

  // Once its own reading is over, a rank tells the owners, and awaits all that is addressed to it.
  void close(int rank) {
    RankPlan& part = plan_.ranks[rank];
    TellStep tell{0, done_signal(rank)};
    Signals awaited = ~Signals() >> (kRoundSignals - part.chunks_received);
    for (int d = 1; d < ranks_ && pulls() && !problem_.passive_peers; ++d) {
      const int peer = after(rank, d);
      if (shards_for(rank)[peer].area() > 0) tell.ranks |= uint64_t{1} << peer;
      if (shards_for(peer)[rank].area() > 0) awaited.set(done_signal(peer));
    }
    if (issuer_ != Issuer::kHost) append(part, tell);
    append(part, AwaitStep{awaited});
  }

  void write_stream(int rank) {
    const Member& self = members_[rank];
    RankPlan& part = plan_.ranks[rank];
    const bool multiplies = plan_.area(self.c).rect.area() > 0;
    const bool beside = multiplies && overlaps();
    const auto stage = [&](Staging when) {
      if (self.staging == when) append(part, CopyStep{self.gathered, self.input, own_shard(rank)});
      if (scales_) scales_->stage(rank, when == Staging::kBeforeHandshake);
    };
    part.stream.reserve(8);
    part.staged = self.staging != Staging::kNone;
    if (self.lent != self.input && self.lent != self.gathered) {
      append(part, CopyStep{self.lent, self.input, plan_.area(self.input).rect});
      part.staged = true;
    }
    stage(Staging::kBeforeHandshake);
    part.stream.emplace_back(MeetStep{});

    if (loads()) {
      if (by_columns_ && multiplies) append(part, pull_shared_blocks(rank).start(part, issuer_));
      if (multiplies) multiply(rank);
      hand_over(rank);
      return close(rank);
    }
    const bool by_workgroups = issuer_ == Issuer::kWorkgroups;
    // Queues that nothing runs beside, and that wait for nobody, are joined at once.
    const bool in_line = !beside && issuer_ == Issuer::kHost && !ring() && !transfers_;
    if (by_workgroups || in_line) stage(Staging::kAfterHandshake);
    JoinStep join =
        transfers_
            ? transfers_->start(rank)
            : (pulls() ? pull(rank) : push(rank)).start(part, issuer_, by_workgroups && beside);
    if (in_line) append(part, std::exchange(join, {}));
    if (!by_workgroups && !in_line) stage(Staging::kAfterHandshake);
    const bool before_closing = beside || (multiplies && in_line && pulls());
    if (before_closing) multiply(rank);
    // After a fault it is the closing step that releases the host's queues.
    if (issuer_ != Issuer::kHost) append(part, join);
    close(rank);
    hand_over(rank);
    if (issuer_ == Issuer::kHost) append(part, join);
    if (multiplies && !before_closing) multiply(rank);
  }

  const GemmProblem& problem_;
  const Hardware& hardware_;
  Plan& plan_;
  int ranks_;
  bool by_columns_;
  Issuer issuer_;
  Delivery delivery_;
  std::vector<Rect> shards_;  // by receiver, unless all want the same, and then by owner
  std::vector<Member> members_;
  int32_t own_parts_ = 1;
  std::vector<TiledGemm> gemms_;            // of the active ranks alone, as a schedule is large
  std::optional<NodeTransfers> transfers_;  // across nodes
  std::unique_ptr<ScaleTransfers> scales_;  // if they move
};

}  // namespace

void receive_and_multiply(const GemmProblem& problem, const Hardware& hardware, Plan& plan,
                          const CutIntoChunks& cut) {
  ReceiveBuilder(problem, hardware, plan).run(cut);
}

int64_t workspace_to_receive(const GemmProblem& problem) {
  const int64_t gathered =
      workspace_for(problem.tallest_product(), problem.k.size, problem.a_dtype) +
      (problem.moves_scales() ? workspace_for_scales(problem) : 0);
  if (problem.gathers_a()) return gathered;
  return gathered + problem.m.size * lent_pitch(problem) * problem.a_bytes();
}

}  // namespace ferry
