// The planner of both AG-GEMMs.
#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>

#include "runtime/plan/cut/k_chunks.hpp"
#include "runtime/plan/cut/tiling.hpp"
#include "runtime/plan/cut/vendor_calls.hpp"
#include "runtime/plan/gemm_parts.hpp"
#include "runtime/plan/builders/node_transfers.hpp"
#include "runtime/plan/walk.hpp"

namespace ferry {
namespace {

constexpr int kGroupRows = 2048;  // with a wave of tiles, about as tall as it is wide

// When a rank copies its input into its own gathered matrix.
enum class Staging {
  kNone,
  kBeforeHandshake,  // so that peers may read it there
  kAfterHandshake,   // beside the transfers, for its own GEMM alone
};

class Planner {
 public:
  Planner(const GemmProblem& problem, const Hardware& hardware, Plan& plan)
      : problem_(problem),
        hardware_(hardware),
        plan_(plan),
        ranks_(problem.ranks),
        whole_{0, problem.m.size, 0, problem.k.size},
        members_(ranks_) {}

  void run() {
    for (int rank = 0; rank < ranks_; ++rank) lay_out(rank);
    if (plan_.nodes.several()) spread_across_nodes();
    if (!transfers_ && !by_columns() && !loads() && !plan_.by_vendor()) {
      const bool one_queue = pulls() && issuer_of(plan_) == Issuer::kHost && queues() == 1;
      cutter_.emplace(problem_, hardware_.rates, shards_, RowDelivery{queues(), !ring(), one_queue});
    }
    for (int rank = 0; rank < ranks_; ++rank) receive(rank);
    if (plan_.by_vendor()) {
      for (int rank = 0; rank < ranks_; ++rank) write_vendor_stream(rank);
      return;
    }
    double least = std::numeric_limits<double>::infinity();
    choose_kernel(problem_, hardware_, plan_, [&](const GemmKernel& kernel, int workers) {
      const int rank = problem_.rank;
      const double bound = loads() ? 0
                                   : least_cost(plan_.ranks[rank].schedule, members_[rank].arrivals,
                                                kernel, workers);
      const double cost = bound < least ? tile(rank, kernel, workers) : bound;
      least = std::min(least, cost);
      return cost;
    });
    for (int rank = 0; rank < ranks_; ++rank) {
      if (plan_.ranks[rank].passive) continue;
      tile(rank, plan_.kernel, plan_.workers);
      start_together(plan_.ranks[rank].schedule, plan_.kernel);
      write_stream(rank);
    }
  }

 private:
  struct Member {
    Place input, gathered, output;
    std::vector<Chunk> chunks;
    std::vector<int> signals;      // by chunk
    std::vector<double> arrivals;  // by signal
    std::vector<Rect> calls;       // of the vendor's GEMM
    Staging staging = Staging::kNone;
  };

  bool by_columns() const { return problem_.operation == FERRY_AG_GEMM_K; }
  bool pulls() const { return plan_.direction == FERRY_DIRECTION_PULL; }
  bool ring() const { return plan_.route == FERRY_ROUTE_RING; }
  bool loads() const { return plan_.mover == FERRY_MOVER_LOAD && ranks_ > 1; }
  int queues() const { return ring() ? 1 : hardware_.rates.queues; }
  int after(int rank, int distance) const { return (rank + ranks_ + distance) % ranks_; }

  // A pull that the caller did not ask for must not need the same place on every rank.
  bool pulls_in_place() const {
    const Tuning& tuning = problem_.tuning;
    return pulls() && problem_.in_heap && !(loads() && problem_.lda_differs) &&
           (problem_.passive_peers || tuning.mover != FERRY_MOVER_AUTO ||
            tuning.direction != FERRY_DIRECTION_AUTO);
  }
  // Where peers find a rank's shard.
  Place lent(int owner) const {
    return pulls_in_place() ? members_[owner].input : members_[owner].gathered;
  }

  void lay_out(int rank) {
    const GemmProblem& p = problem_;
    shards_.push_back({p.m.first(rank), p.m.count(rank), p.k.first(rank), p.k.count(rank)});
    Member& member = members_[rank];
    member.input = plan_.add_area(
        rank, {.home = Home::kInput, .rect = shards_.back(), .in_heap = pulls_in_place()});
    if (plan_.ranks[rank].passive) return;
    if (ranks_ > 1)
      member.gathered =
          plan_.add_area(rank, {Home::kWorkspace, whole_, 0, workspace_pitch(p.k.size)});
  }

  void spread_across_nodes() {
    std::vector<std::vector<Rect>> cuts;
    cuts.reserve(ranks_);
    for (const Rect& shard : shards_) cuts.push_back(cut_for_nodes(problem_, shard));
    transfers_.emplace(plan_, hardware_.rates);
    std::vector<std::vector<Chunk>> chunks = transfers_->spread(
        cuts, 0, [&](int owner) { return members_[owner].input; },
        [&](int rank) { return members_[rank].gathered; });
    for (int rank = 0; rank < ranks_; ++rank) members_[rank].chunks = std::move(chunks[rank]);
  }

  // The vendor's GEMM cannot share a launch with workgroups that copy, so it follows them.
  bool calls_overlap() const {
    return problem_.tuning.phases == FERRY_PHASES_OVERLAPPED && ranks_ > 1 &&
           issuer_of(plan_) != Issuer::kWorkgroups;
  }

  std::vector<Rect> cut_calls(int rank) const {
    if (!calls_overlap()) return {whole_};
    const Rates& rates = hardware_.rates;
    return transfers_ ? calls_on_chunks(problem_, rates, shards_[rank], members_[rank].chunks, rank)
                      : calls_on_arrival(problem_, rates, shards_, rank, queues());
  }

  std::vector<Chunk> cut_on_one_node(int rank) const {
    if (plan_.by_vendor()) {
      return chunks_of_calls(members_[rank].calls, shards_, rank,
                             pulls() && issuer_of(plan_) == Issuer::kHost && queues() == 1);
    }
    if (cutter_) return cutter_->cut(rank);
    return cut_k_chunks(problem_, hardware_.rates, shards_, rank,
                     {queues(), pulls(), issuer_of(plan_) == Issuer::kHost});
  }

  void receive(int rank) {
    RankPlan& part = plan_.ranks[rank];
    if (part.passive) return;
    Member& member = members_[rank];
    Schedule& schedule = part.schedule;
    schedule.m = problem_.m.size;
    schedule.n = problem_.n.count(rank);
    schedule.k = problem_.k.size;
    part.product = {member.input, member.gathered};
    // After the staging, whose areas' numbers name the hops: a peer may not want A.
    if (problem_.hands_over_a) member.output = plan_.add_area(rank, {Home::kOutput, whole_});
    if (loads()) return borrow(part);

    if (plan_.by_vendor()) member.calls = cut_calls(rank);
    if (!transfers_) member.chunks = cut_on_one_node(rank);
    member.signals.reserve(member.chunks.size());
    member.arrivals.reserve(member.chunks.size());
    int64_t row = whole_.rows, column = whole_.columns;  // the first, of chunks that share a signal
    for (const Chunk& chunk : member.chunks) {
      member.signals.push_back(schedule.chunk_count);
      row = std::min(row, chunk.rect.row);
      column = std::min(column, chunk.rect.column);
      if (chunk.shares_next_signal) continue;
      schedule.chunks[schedule.chunk_count++] = {
          static_cast<int32_t>(std::exchange(row, whole_.rows)),
          static_cast<int32_t>(chunk.rect.row_end()),
          static_cast<int32_t>(std::exchange(column, whole_.columns) / kSliceAlignment *
                               kSliceAlignment)};
      member.arrivals.push_back(chunk.arrival);
    }
  }

  // Has the GEMM read every shard at its owner.
  void borrow(RankPlan& part) const {
    part.product.reach = by_columns() ? Reach::kReadsColumns : Reach::kReadsRows;
    const std::vector<int32_t>& counts = (by_columns() ? problem_.k : problem_.m).counts;
    std::inclusive_scan(counts.begin(), counts.end(), part.schedule.edges + 1);
    for (int owner = 0; owner < ranks_; ++owner) part.product.remote.push_back(lent(owner));
  }

  Staging choose_staging(const Rect& shard, const GemmKernel& kernel) const {
    if (shard.area() == 0 || ranks_ == 1) return Staging::kNone;
    if (pulls() && !pulls_in_place()) return Staging::kBeforeHandshake;
    if (loads()) return Staging::kNone;
    if (by_columns()) return Staging::kAfterHandshake;
    // Read in place, the shard's edges are edges of tiles too, unless the kernel mixes rows.
    const auto tile_rows = [&](int64_t rows) { return ceil_div<int64_t>(rows, kernel.tile_m); };
    const bool more_tiles =
        tile_rows(shard.row) + tile_rows(shard.rows) + tile_rows(whole_.rows - shard.row_end()) >
        tile_rows(whole_.rows);
    const bool in_place =
        problem_.in_place == InPlace::kAlways ||
        (problem_.in_place == InPlace::kIfNoMoreTiles && (!more_tiles || kernel.mixes_rows));
    return in_place ? Staging::kNone : Staging::kAfterHandshake;
  }

  // Returns the cost of that kernel.
  double tile(int rank, const GemmKernel& kernel, int workers) {
    Member& member = members_[rank];
    Schedule& schedule = plan_.ranks[rank].schedule;
    const Rect& shard = shards_[rank];
    member.staging = choose_staging(shard, kernel);
    const bool in_place = member.staging == Staging::kNone && shard.area() > 0 && !loads();
    schedule.input_begin = in_place ? static_cast<int32_t>(shard.row) : 0;
    schedule.input_end = in_place ? static_cast<int32_t>(shard.row_end()) : 0;
    schedule.group_m = problem_.tuning.group_m != 0 ? problem_.tuning.group_m
                                                    : ceil_div(kGroupRows, kernel.tile_m);
    schedule.mixes_rows = in_place && kernel.mixes_rows && ranks_ > 1;
    // Where every rank computes the same C, all sum it in the same order.
    const double cost =
        lay_strips(schedule, member.arrivals, kernel, workers, !by_columns() && !loads());
    if (!loads()) return cost;

    if (!by_columns()) lay_shard_strips(schedule, rank, ranks_);
    const double bytes = static_cast<double>(whole_.area() - shard.area()) * kElementBytes *
                         ceil_div(schedule.n, kernel.tile_n);
    const double link = bytes / hardware_.rates.link_bytes_per_second;
    const double gemm = gemm_finish(schedule, {}, kernel, workers);
    return std::max(link, gemm) + kWorkWeight * gemm;
  }

  // A rank serves its nearest peer first, so that every rank receives from a different one.
  QueueBuilder plan_transfers(int rank) const {
    QueueBuilder queues(rank, ranks_, hardware_.rates.queues);
    if (pulls()) {
      fetch(rank, queues);
      return queues;
    }
    struct Send {
      int receiver, chunk;
    };
    std::vector<Send> sends;
    for (int d = 1; d < ranks_; ++d) {
      const int owner = ring() ? after(rank, d - 1) : rank;
      const int receiver = after(rank, ring() ? -1 : -d);
      const std::vector<Chunk>& chunks = members_[receiver].chunks;
      for (int c = 0; c < std::ssize(chunks); ++c) {
        if (chunks[c].owner == owner) sends.push_back({receiver, c});
      }
    }
    const auto chunk_of = [&](const Send& send) -> const Chunk& {
      return members_[send.receiver].chunks[send.chunk];
    };
    // Slabs go block by block, and rows as their receivers expect them.
    if (by_columns()) {
      std::ranges::stable_sort(sends, {},
                               [&](const Send& send) { return chunk_of(send).rect.row; });
    } else if (!ring()) {
      std::ranges::stable_sort(sends, {}, [&](const Send& send) { return chunk_of(send).arrival; });
    }

    const Member& self = members_[rank];
    Signals awaited;
    for (const Send& send : sends) {
      const Chunk& chunk = chunk_of(send);
      std::vector<Step>& steps = queues.to(send.receiver);
      for (int c = 0; chunk.owner != rank && c < std::ssize(self.chunks); ++c) {
        if (awaited[c] || self.chunks[c].rect.overlap(chunk.rect) == 0) continue;
        awaited.set(c);
        steps.emplace_back(WaitStep{c});
      }
      steps.emplace_back(CopyStep{members_[send.receiver].gathered,
                                  chunk.owner == rank ? self.input : self.gathered, chunk.rect,
                                  send.chunk});
      steps.emplace_back(SignalStep{send.receiver, send.chunk});
    }
    return queues;
  }

  void fetch(int rank, QueueBuilder& queues) const {
    const Member& self = members_[rank];
    std::vector<int64_t> missing(ranks_);
    std::ranges::transform(shards_, missing.begin(), &Rect::area);
    // An owner may go once it is told, so the signal for its last rows comes first.
    std::vector<int> untold;
    for (size_t c = 0; c < self.chunks.size(); ++c) {
      const Chunk& chunk = self.chunks[c];
      std::vector<Step>& steps = queues.to(chunk.owner);
      steps.emplace_back(CopyStep{self.gathered, lent(chunk.owner), chunk.rect, self.signals[c]});
      missing[chunk.owner] -= chunk.rect.area();
      if (missing[chunk.owner] == 0 && issuer_of(plan_) == Issuer::kHost &&
          !problem_.passive_peers) {
        untold.push_back(chunk.owner);
      }
      if (chunk.shares_next_signal) continue;
      steps.emplace_back(SignalStep{rank, self.signals[c]});
      for (const int owner : untold) steps.emplace_back(SignalStep{owner, done_signal(rank)});
      untold.clear();
    }
  }

  // The blocks of columns that several ranks share, which a GEMM cannot read at their owners.
  QueueBuilder plan_seams(int rank) const {
    QueueBuilder queues(rank, ranks_, 1);
    int64_t done = 0;
    for (const Rect& first : shards_) {
      const int64_t edge = first.column_end();
      if (edge % kSliceAlignment == 0 || edge == whole_.columns || edge < done) continue;
      const Rect seam{0, whole_.rows, edge / kSliceAlignment * kSliceAlignment, kSliceAlignment};
      done = seam.column_end();
      for (int owner = 0; owner < ranks_; ++owner) {
        const Rect rect = seam.intersection(shards_[owner]);
        if (rect.area() == 0 || (owner == rank && !pulls_in_place())) continue;
        queues.to(owner).emplace_back(CopyStep{members_[rank].gathered, lent(owner), rect});
      }
    }
    return queues;
  }

  void hand_over(int rank) {
    const Member& self = members_[rank];
    RankPlan& part = plan_.ranks[rank];
    if (!self.output) return;
    append(part, CopyStep{self.output, self.input, shards_[rank]});
    for (int d = 1; loads() && d < ranks_; ++d) {
      append(part, CopyStep{self.output, lent(after(rank, d)), shards_[after(rank, d)]});
    }
    if (loads()) return;
    for (const Rect& rect : around(whole_, shards_[rank]))
      append(part, CopyStep{self.output, self.gathered, rect});
  }

  // Once its own reading is over, a rank tells the owners, and awaits all that is addressed to it.
  void close(int rank) {
    RankPlan& part = plan_.ranks[rank];
    TellStep tell{0, done_signal(rank)};
    Signals awaited = chunk_signals(part.schedule);
    for (int d = 1; d < ranks_ && pulls() && !problem_.passive_peers; ++d) {
      const int peer = after(rank, d);
      if (shards_[peer].area() > 0) tell.ranks |= uint64_t{1} << peer;
      if (shards_[rank].area() > 0) awaited.set(done_signal(peer));
    }
    if (issuer_of(plan_) != Issuer::kHost) append(part, tell);
    append(part, AwaitStep{awaited});
  }

  void write_stream(int rank) {
    const Member& self = members_[rank];
    RankPlan& part = plan_.ranks[rank];
    const Issuer issuer = issuer_of(plan_);
    const bool multiplies = part.schedule.m > 0 && part.schedule.n > 0;
    const bool overlaps = multiplies && problem_.tuning.phases == FERRY_PHASES_OVERLAPPED;
    const auto stage = [&](Staging when) {
      if (self.staging == when) append(part, CopyStep{self.gathered, self.input, shards_[rank]});
    };
    const auto multiply = [&](bool now) {
      if (now) part.stream.emplace_back(GemmStep{});
    };
    part.staged = self.staging != Staging::kNone;
    stage(Staging::kBeforeHandshake);
    part.stream.emplace_back(MeetStep{});

    if (loads()) {
      if (by_columns() && multiplies) append(part, plan_seams(rank).start(part, issuer));
      multiply(multiplies);
      hand_over(rank);
      return close(rank);
    }
    const bool by_units = issuer == Issuer::kWorkgroups;
    if (by_units) stage(Staging::kAfterHandshake);
    const JoinStep join = transfers_
                              ? transfers_->start(rank)
                              : plan_transfers(rank).start(part, issuer, by_units && overlaps);
    if (!by_units) stage(Staging::kAfterHandshake);
    multiply(overlaps);
    // After a fault it is the closing step that releases the host's queues.
    if (issuer != Issuer::kHost) append(part, join);
    close(rank);
    hand_over(rank);
    if (issuer == Issuer::kHost) append(part, join);
    multiply(multiplies && !overlaps);
  }

  Staging choose_vendor_staging(int rank) const {
    const Rect& shard = shards_[rank];
    if (shard.area() == 0 || ranks_ == 1) return Staging::kNone;
    if (pulls() && !pulls_in_place()) return Staging::kBeforeHandshake;
    const bool in_place =
        problem_.in_place != InPlace::kNever && std::ranges::count(members_[rank].calls, shard) > 0;
    return in_place ? Staging::kNone : Staging::kAfterHandshake;
  }

  // Each call follows a wait for its chunks.
  void append_calls(int rank, Staging staging) {
    const Member& self = members_[rank];
    RankPlan& part = plan_.ranks[rank];
    if (part.schedule.m == 0 || part.schedule.n == 0) return;
    for (const Rect& call : self.calls) {
      AwaitStep await;
      for (size_t c = 0; c < self.chunks.size() && calls_overlap(); ++c) {
        if (self.chunks[c].rect.overlap(call) > 0) await.signals.set(self.signals[c]);
      }
      append(part, await);
      const bool in_place = staging == Staging::kNone && call == shards_[rank];
      part.stream.emplace_back(
          multiply_step(problem_, hardware_.rates, in_place ? self.input : self.gathered, call));
    }
  }

  void write_vendor_stream(int rank) {
    const Member& self = members_[rank];
    RankPlan& part = plan_.ranks[rank];
    if (part.passive) return;
    const Issuer issuer = issuer_of(plan_);
    const Staging staging = choose_vendor_staging(rank);
    const CopyStep stage{self.gathered, self.input, shards_[rank]};
    const Staging early = issuer == Issuer::kWorkgroups ? staging : Staging::kBeforeHandshake;
    part.staged = staging != Staging::kNone;
    // Nothing runs beside workgroups, so there the copy may as well precede the wait for peers.
    if (part.staged && staging == early) append(part, stage);
    part.stream.emplace_back(MeetStep{});
    const JoinStep join =
        transfers_ ? transfers_->start(rank) : plan_transfers(rank).start(part, issuer);
    if (part.staged && staging != early) append(part, stage);
    if (calls_overlap()) append_calls(rank, staging);
    if (issuer != Issuer::kHost) append(part, join);
    close(rank);
    hand_over(rank);
    if (issuer == Issuer::kHost) append(part, join);
    if (!calls_overlap()) append_calls(rank, staging);
  }

  const GemmProblem& problem_;
  const Hardware& hardware_;
  Plan& plan_;
  int ranks_;
  Rect whole_;
  std::vector<Rect> shards_;
  std::vector<Member> members_;
  std::optional<RowCutter> cutter_;
  std::optional<NodeTransfers> transfers_;  // across nodes
};

}  // namespace

void plan_ag_gemm(const GemmProblem& problem, const Hardware& hardware, Plan& plan) {
  Planner(problem, hardware, plan).run();
}

}  // namespace ferry
