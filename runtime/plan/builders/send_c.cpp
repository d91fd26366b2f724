// The planner of GEMM-AG, GEMM-RS and GEMM-AR.
//
// Each rank sends its product, or parts of it, to a place at each peer, and then tells the peer
// that it is done. Where products are terms of a sum, the receiver then adds them up; a two-stage
// GEMM-AR goes on to gather those sums.
#include <algorithm>
#include <numeric>

#include "runtime/plan/compute.hpp"
#include "runtime/plan/cut/output_chunks.hpp"
#include "runtime/plan/cut/tiling.hpp"
#include "runtime/plan/cut/vendor_calls.hpp"
#include "runtime/plan/gemm_parts.hpp"

namespace ferry {
namespace {

constexpr int64_t kLineBytes = 128;

class SendPlanner {
 public:
  SendPlanner(const GemmProblem& problem, const Hardware& hardware, Plan& plan)
      : problem_(problem),
        hardware_(hardware),
        plan_(plan),
        ranks_(problem.ranks),
        whole_{0, problem.m.size, 0, problem.n.size},
        rows_(problem.m),
        members_(ranks_) {
    if (rows_.counts.empty()) rows_.counts = split_counts(rows_.size, ranks_, nullptr, "m");
  }

  void run() {
    for (int rank = 0; rank < ranks_; ++rank) lay_out(rank);
    for (int rank = 0; rank < ranks_; ++rank) describe_product(rank);
    if (plan_.by_vendor()) {
      for (int rank = 0; rank < ranks_; ++rank) {
        if (!plan_.ranks[rank].passive) write_stream(rank);
      }
      return;
    }
    choose_kernel(problem_, hardware_, plan_, [&](const GemmKernel& kernel, int workers) {
      return tile(problem_.rank, kernel, workers);
    });
    for (int rank = 0; rank < ranks_; ++rank) {
      if (plan_.ranks[rank].passive) continue;
      tile(rank, plan_.kernel, plan_.workers);
      write_stream(rank);
    }
  }

 private:
  struct Member {
    Place output;
    Place landing;             // of the peers' finished rows: the output, or a stand-in for it
    std::vector<Place> terms;  // by the rank whose product it holds
  };

  bool sums() const { return problem_.sums() && ranks_ > 1; }
  bool scatters() const { return sums() && plan_.form != FERRY_FORM_ONE_STAGE; }
  bool gathers() const {
    return ranks_ > 1 &&
           (problem_.operation == FERRY_GEMM_AG || plan_.form == FERRY_FORM_TWO_STAGE);
  }
  bool stores_to_peers() const { return plan_.mover == FERRY_MOVER_LOAD && ranks_ > 1; }
  bool overlaps() const { return problem_.tuning.phases == FERRY_PHASES_OVERLAPPED; }
  int after(int rank, int distance) const { return (rank + ranks_ + distance) % ranks_; }

  Rect rows_of(int rank) const { return {rows_.first(rank), rows_.count(rank), 0, whole_.columns}; }
  Rect summed_by(int rank) const { return scatters() ? rows_of(rank) : whole_; }
  Rect product_of(int rank) const {
    if (plan_.ranks[rank].passive || problem_.k.count(rank) == 0) return {};
    return sums() ? whole_ : rows_of(rank);
  }

  // Where a sender's product goes at a receiver, and which part of it.
  Place target(int sender, int receiver) const {
    return sums() ? members_[receiver].terms[sender] : members_[receiver].landing;
  }
  Rect sent(int sender, int receiver) const {
    return product_of(sender).intersection(summed_by(receiver));
  }

  void lay_out(int rank) {
    Member& member = members_[rank];
    const int64_t pitch = workspace_pitch(whole_.columns);
    int64_t used = 0;
    const auto reserve = [&](const Rect& rect, int addend) {
      return plan_.add_area(rank, {Home::kWorkspace, rect,
                                   std::exchange(used, used + rect.rows * pitch), pitch, addend});
    };
    const bool in_place = gathers() && problem_.in_heap;
    member.output =
        plan_.add_area(rank, {.home = Home::kOutput,
                              .rect = problem_.operation == FERRY_GEMM_RS ? rows_of(rank) : whole_,
                              .in_heap = in_place});
    plan_.ranks[rank].staged = gathers() && !in_place;
    member.landing = plan_.ranks[rank].staged ? reserve(whole_, kWhole) : member.output;
    member.terms.resize(sums() ? ranks_ : 0);
    for (int sender = 0; sender < std::ssize(member.terms); ++sender) {
      if (product_of(sender).area() == 0) continue;
      member.terms[sender] = reserve(sender == rank ? whole_ : summed_by(rank), sender);
    }
  }

  void describe_product(int rank) {
    RankPlan& part = plan_.ranks[rank];
    const Rect rect = product_of(rank);
    if (part.passive) return;
    part.product.c = sums() ? members_[rank].terms[rank] : members_[rank].output;
    if (rect.area() == 0) return;
    part.product.first_row = rect.row;
    Schedule& schedule = part.schedule;
    schedule.m = schedule.input_end = static_cast<int32_t>(rect.rows);
    schedule.n = problem_.n.size;
    schedule.k = problem_.k.count(rank);
    if (scatters())
      std::inclusive_scan(rows_.counts.begin(), rows_.counts.end(), schedule.edges + 1);
    if (!stores_to_peers()) return;
    part.product.reach = scatters() ? Reach::kWritesOwner : Reach::kWritesAll;
    for (int peer = 0; peer < ranks_; ++peer) {
      part.product.remote.push_back(peer != rank || scatters() ? target(rank, peer) : Place{});
    }
  }

  // Nearest first, so that every rank receives from a different one.
  std::vector<Receiver> receivers_of(int rank) const {
    std::vector<Receiver> receivers;
    for (int d = 1; d < ranks_; ++d) {
      const int peer = after(rank, -d);
      const Rect rect = sent(rank, peer);
      if (rect.area() == 0) continue;
      const auto row = static_cast<int32_t>(rect.row - product_of(rank).row);
      receivers.push_back({peer, row, row + static_cast<int32_t>(rect.rows),
                           queue_of_peer(rank, peer, ranks_, hardware_.rates.queues)});
    }
    return receivers;
  }

  // Returns the cost of that kernel.
  double tile(int rank, const GemmKernel& kernel, int workers) {
    Schedule& schedule = plan_.ranks[rank].schedule;
    if (schedule.m == 0) return 0;
    schedule.tile_m = kernel.tile_m;
    schedule.tile_n = kernel.tile_n;
    schedule.strips[0] = {0, schedule.m};
    schedule.strip_count = 1;
    if (scatters() && stores_to_peers()) {
      lay_shard_strips(schedule, after(rank, 1), ranks_);
    } else if (scatters() && overlaps()) {
      lay_scatter_strips(schedule, rank, ranks_, hardware_.rates.queues);
    }
    const std::vector<Receiver> receivers =
        overlaps() ? receivers_of(rank) : std::vector<Receiver>();
    const double cost =
        lay_output_chunks(schedule, receivers, problem_.tuning, hardware_.rates, kernel, workers);
    if (!stores_to_peers()) return cost;
    schedule.output_chunk_count = 0;
    // Stores that straddle cache lines cross a link at little more than half its rate.
    return kernel.tile_n * kElementBytes % kLineBytes == 0 ? cost : 2 * cost;
  }

  QueueBuilder plan_sends(int rank) const {
    const RankPlan& part = plan_.ranks[rank];
    const std::vector<Receiver> receivers = receivers_of(rank);
    QueueBuilder lanes(rank, ranks_, hardware_.rates.queues);
    std::vector<int> awaited(hardware_.rates.queues, -1);  // the latest gate of each lane
    for (int gate = 0; gate < (overlaps() ? part.schedule.output_chunk_count : 1); ++gate) {
      const Rect finished = overlaps() ? output_chunk_rect(part, gate) : whole_;
      for (const Receiver& receiver : receivers) {
        const Rect rect = finished.intersection(sent(rank, receiver.rank));
        if (rect.area() == 0) continue;
        std::vector<Step>& steps = lanes.to(receiver.rank);
        if (overlaps() && std::exchange(awaited[receiver.lane], gate) != gate) {
          steps.emplace_back(WaitStep{gate_signal(gate)});
        }
        steps.emplace_back(CopyStep{target(rank, receiver.rank), part.product.c, rect, gate});
      }
    }
    for (const Receiver& receiver : receivers) {
      if (issuer_of(plan_) != Issuer::kHost || problem_.passive_peers) break;
      lanes.to(receiver.rank).emplace_back(SignalStep{receiver.rank, done_signal(rank)});
    }
    return lanes;
  }

  // Each call of the vendor's GEMM is followed by the sending of its rows. Workgroups that copy
  // cannot run beside it, so they follow a single call.
  JoinStep call_and_send(int rank) {
    RankPlan& part = plan_.ranks[rank];
    const Issuer issuer = issuer_of(plan_);
    std::vector<Rect> parts(ranks_), calls{product_of(rank)};
    for (int peer = 0; peer < ranks_; ++peer) parts[peer] = sent(rank, peer);
    if (overlaps() && ranks_ > 1 && issuer != Issuer::kWorkgroups) {
      calls = calls_before_sending(problem_, hardware_.rates, parts, rank);
    }
    JoinStep join{};
    for (const Rect& call : calls) {
      part.stream.emplace_back(multiply_step(problem_, hardware_.rates, part.product.c, call));
      QueueBuilder lanes(rank, ranks_, hardware_.rates.queues);
      for (int d = 1; d < ranks_; ++d) {
        const int peer = after(rank, -d);
        const CopyStep copy{target(rank, peer), part.product.c, call.intersection(parts[peer]),
                            part.blocks_sent};
        if (copy.rect.area() > 0) lanes.to(peer).emplace_back(copy);
      }
      const int started = std::move(lanes).start(part, issuer).count;
      join.count += started;
      part.blocks_sent += started > 0 ? 1 : 0;
    }
    return join;
  }

  // The GEMM, and the exchange of its product. Returns what is left to join.
  JoinStep multiply_and_send(int rank) {
    RankPlan& part = plan_.ranks[rank];
    const Issuer issuer = issuer_of(plan_);
    JoinStep join{};
    if (part.schedule.m > 0 && plan_.by_vendor()) {
      join = call_and_send(rank);
    } else if (part.schedule.m > 0) {
      if (overlaps() && !stores_to_peers()) join = plan_sends(rank).start(part, issuer, true);
      part.stream.emplace_back(GemmStep{});
      if (!overlaps()) join = plan_sends(rank).start(part, issuer);
    }
    TellStep tell{0, done_signal(rank)};
    Signals awaited;
    for (int d = 1; d < ranks_ && !problem_.passive_peers; ++d) {
      const int peer = after(rank, d);
      if (sent(rank, peer).area() > 0) tell.ranks |= uint64_t{1} << peer;
      if (sent(peer, rank).area() > 0) awaited.set(done_signal(peer));
    }
    if (issuer != Issuer::kHost || plan_.by_vendor()) {
      append(part, std::exchange(join, {}));
      append(part, tell);
    }
    append(part, AwaitStep{awaited});
    return join;
  }

  // The second stage of an all-reduce. A rank's sums are the chunk of its own number.
  JoinStep gather_sums(int rank) {
    RankPlan& part = plan_.ranks[rank];
    QueueBuilder lanes(rank, ranks_, hardware_.rates.queues);
    Signals awaited;
    for (int d = 1; d < ranks_; ++d) {
      const int peer = after(rank, -d);
      if (rows_of(peer).area() > 0) awaited.set(peer);
      if (rows_of(rank).area() == 0) continue;
      lanes.to(peer).emplace_back(
          CopyStep{members_[peer].landing, members_[rank].output, rows_of(rank), rank});
      lanes.to(peer).emplace_back(SignalStep{peer, rank});
    }
    JoinStep join = std::move(lanes).start(part, issuer_of(plan_));
    if (issuer_of(plan_) != Issuer::kHost) append(part, std::exchange(join, {}));
    append(part, AwaitStep{awaited});
    return join;
  }

  void write_stream(int rank) {
    const Member& self = members_[rank];
    RankPlan& part = plan_.ranks[rank];
    part.stream.emplace_back(MeetStep{});
    JoinStep join = multiply_and_send(rank);
    if (sums() && summed_by(rank).area() > 0) {
      ReduceStep sum{self.output, {}, summed_by(rank)};
      std::ranges::copy_if(self.terms, std::back_inserter(sum.from), &Place::operator bool);
      part.stream.emplace_back(std::move(sum));
    }
    if (plan_.form == FERRY_FORM_TWO_STAGE && gathers()) {
      const JoinStep second = gather_sums(rank);
      join = {join.count > 0 ? join.first : second.first, join.count + second.count};
    }
    if (part.staged) {
      for (const Rect& rect : around(whole_, rows_of(rank)))
        append(part, CopyStep{self.output, self.landing, rect});
    }
    append(part, join);
  }

  const GemmProblem& problem_;
  const Hardware& hardware_;
  Plan& plan_;
  int ranks_;
  Rect whole_;
  Dimension rows_;
  std::vector<Member> members_;
};

}  // namespace

void plan_gemm_send(const GemmProblem& problem, const Hardware& hardware, Plan& plan) {
  SendPlanner(problem, hardware, plan).run();
}

}  // namespace ferry
