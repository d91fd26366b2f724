// Every collective is one or two deliveries of blocks between ranks, with a sum after the first if
// it has one. A delivery is pushed or pulled, by engines or by the stream's compute units, and goes
// through the workspace at whichever end its mover cannot reach.
//
// With a norm the elements form a matrix, and the parts are whole rows. Engines gather what each
// rank has made of its own rows. One kernel normalises all rows, in place of its last copies.
#include "runtime/plan/operations/collective.hpp"

#include <algorithm>
#include <map>

#include "runtime/plan/builders/host_route.hpp"
#include "runtime/plan/builders/norm_areas.hpp"
#include "runtime/plan/builders/queue_builder.hpp"
#include "runtime/plan/choose/collective_time.hpp"
#include "runtime/plan/cut/slices.hpp"

namespace ferry {
namespace {

constexpr int64_t kStagingAlignment = 256;
// By default, a chunk of an open call takes this many times its fixed cost.
constexpr double kChunkCosts = 8;

Rect run_of(int64_t first, int64_t length) { return {0, 1, first, length}; }

struct GatherChunk {
  int owner;
  Rect rect;
  int64_t arrival;  // elements that its queue has carried by its end
};

// The chunks of an open all-gather that `receiver` gets, in order of arrival.
std::vector<GatherChunk> cut_chunks(const CollectiveProblem& problem, const Rates& rates,
                                    ferry_direction direction, int receiver) {
  const int ranks = problem.ranks;
  const int64_t wanted =
      problem.tuning.chunk_bytes != 0
          ? problem.tuning.chunk_bytes
          : static_cast<int64_t>(kChunkCosts * rates.chunk_seconds * rates.link_bytes_per_second);
  const int64_t row_bytes = problem.row_length * element_bytes(problem.dtype);
  std::vector<GatherChunk> chunks;
  std::vector<int64_t> carried(rates.queues);
  for (int step = 1; step < ranks; ++step) {
    const int owner =
        (receiver + (direction == FERRY_DIRECTION_PUSH ? step : ranks - step)) % ranks;
    const int64_t rows = problem.counts[owner] / problem.row_length;
    const auto cuts = static_cast<int>(lesser<int64_t>(
        ceil_div(rows, greater<int64_t>(wanted / row_bytes, 1)), kMaxChunks / (ranks - 1)));
    int64_t first = problem.first(owner);
    for (int cut = 0; cut < cuts; ++cut) {
      const int64_t length = even_share(rows, cuts, cut) * problem.row_length;
      chunks.push_back(
          {owner, run_of(first, length), carried[(step - 1) % rates.queues] += length});
      first += length;
    }
  }
  std::ranges::sort(chunks, {},
                    [](const GatherChunk& each) { return std::pair(each.arrival, each.owner); });
  return chunks;
}

// Elements on their way to a rank.
struct Block {
  Place from;
  int receiver;
  Place to;  // if none, the delivery says where the receiver can read them
  Rect rect;
  int chunk = -1;    // the receiver's signal for it, in an open call
  bool last = true;  // that its sender pushes to the receiver

  bool local() const { return from.rank == receiver; }
};

// One rank's share of the delivery in hand.
struct Due {
  QueueBuilder queues;
  std::vector<CopyStep> on_stream;
  AwaitStep await;
};

class CollectivePlanner {
 public:
  CollectivePlanner(const CollectiveProblem& problem, const Rates& rates, const Method& method)
      : problem_(problem),
        rates_(rates),
        ranks_(problem.ranks),
        by_engine_(method.mover == FERRY_MOVER_ENGINE),
        method_(method),
        plan_({{problem.dtype}}, ranks_, problem.passive_peers ? problem.rank : kEveryRank),
        inputs_(ranks_),
        outputs_(ranks_) {
    plan_.mover = method.mover;
    if (by_engine_) plan_.issuer = std::max(problem.tuning.issuer, FERRY_ISSUER_HOST);
    plan_.form = method.form;
    plan_.direction = method.direction;
    plan_.mover_units = method.units;
    if (!by_engine_) plan_.slices = {.space = method.space};
    if (problem.in_place)
      plan_.aliasing = is_all_to_all() ? Aliasing::kAnyElements : Aliasing::kSameElements;
    for (int rank = 0; rank < ranks_; ++rank) {
      if (!plan_.ranks[rank].passive) active_.push_back(rank);
      due_.push_back(nothing_due(rank));
    }
    if (problem.normed) norm_.emplace(plan_, 0, whole(), *problem.normed);
  }

  Plan plan() && {
    if (is_all_to_all()) {
      all_to_all();
    } else if (problem_.operation == FERRY_ALL_GATHER) {
      all_gather();
    } else if (method_.polls()) {
      push_and_sum();
    } else if (plan_.form == FERRY_FORM_ONE_STAGE) {
      sum_everywhere();
    } else if (norm_) {
      by_engine_ ? normalise_parts(*norm_) : sum_parts_and_normalise(*norm_);
    } else {
      sum_parts();
    }
    // A mailbox needs no guard at the end, but other memory that peers read does. So do slots in
    // the workspace, which a peer's next call may write at once.
    const bool guarded =
        !problem_.passive_peers &&
        (plan_.has_slots(Space::kWorkspace) || (lent_ && (by_engine_ || plan_.lends_buffers())));
    if (guarded) barrier(done_signal(0));
    if (!by_engine_) plan_.mover_units = plan_.slices.emplace(slices(guarded)).groups;
    name_senders(plan_);
    return std::move(plan_);
  }

 private:
  using Blocks = std::vector<Block>;

  // ---- The operations ----

  void all_gather() {
    std::vector<Place> shards(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) {
      shards[rank] =
          add_area(rank, Space::kInput, part(rank), problem_.in_place ? problem_.first(rank) : 0);
    }
    for (const int rank : active_) outputs_[rank] = add_parts(rank, Space::kOutput);
    gather(shards);
  }

  // The matrix is every rank's input, one after the other.
  void all_to_all() {
    Blocks blocks;
    std::vector<int64_t> received(ranks_);
    int64_t first = 0;
    for (int from = 0; from < ranks_; ++from) {
      const int64_t start = first;
      const Place copy = shuffles(from) ? copy_input(from) : Place{};
      for (int to = 0; to < ranks_; ++to) {
        const Rect rect = run_of(first, problem_.sent(from, to));
        blocks.push_back({copy ? copy : add_area(from, Space::kInput, rect, first - start), to,
                          add_area(to, Space::kOutput, rect, received[to]), rect});
        first += rect.columns;
        received[to] += rect.columns;
      }
    }
    deliver(blocks, plan_.direction);
  }

  void sum_everywhere() {
    std::vector<Sum> sums(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) {
      inputs_[rank].assign(ranks_, add_area(rank, Space::kInput, whole(), 0, rank));
      sums[rank] = sum_of_all(rank);
    }
    scatter_and_sum(std::move(sums), FERRY_DIRECTION_PULL);
  }

  void push_and_sum() {
    const Rect all = whole();
    std::vector<Sum> sums(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) sums[rank] = sum_of_all(rank);
    for (int from = 0; from < ranks_; ++from) {
      const Place input = add_area(from, Space::kInput, all, 0, from);
      for (int to = 0; to < ranks_; ++to) {
        sums[to].terms.push_back(add_staging(to, all, from));
        add(from, CopyStep{sums[to].terms.back(), input, all});
      }
      plan_.ranks[from].staged = true;
    }
    synchronise();
    for (int rank = 0; rank < ranks_; ++rank) append(plan_.ranks[rank], std::move(sums[rank]));
  }

  // It lacks its terms.
  Sum sum_of_all(int rank) {
    if (norm_) return norm_->normalising({{{}, whole()}}, norm_->outputs(rank));
    return {{add_area(rank, Space::kOutput, whole(), 0), whole()}};
  }

  void sum_parts() {
    const bool gathers = problem_.operation == FERRY_ALL_REDUCE;
    std::vector<Place> sums(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) {
      inputs_[rank] = add_parts(rank, Space::kInput, rank);
      if (!gathers) {
        sums[rank] = add_area(rank, Space::kOutput, part(rank), 0);
        continue;
      }
      outputs_[rank] = add_parts(rank, Space::kOutput);
      const bool pulled = plan_.direction == FERRY_DIRECTION_PULL;
      sums[rank] = pulled ? add_staging(rank, part(rank), kWhole) : outputs_[rank][rank];
    }
    scatter_and_sum(sums);
    if (gathers) gather(sums);
  }

  void sum_parts_and_normalise(const NormAreas& norm) {
    std::vector<Place> sums(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) {
      inputs_[rank] = add_parts(rank, Space::kInput, rank);
      sums[rank] = add_staging(rank, part(rank), kWhole);
    }
    scatter_and_sum(sums);
    Blocks blocks;
    for (int to = 0; to < ranks_; ++to) {
      for (int from = 0; from < ranks_; ++from) blocks.push_back({sums[from], to, {}, part(from)});
    }
    deliver(blocks, plan_.direction);
    for (const Block& block : blocks) {
      append(plan_.ranks[block.receiver],
             norm.normalising({{{}, block.rect}, {block.to}}, norm.outputs(block.receiver)));
    }
  }

  void normalise_parts(const NormAreas& norm) {
    std::vector<NormResults> results(ranks_);
    std::vector<Sum> sums(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) {
      inputs_[rank] = add_parts(rank, Space::kInput, rank);
      const bool pulled = plan_.direction == FERRY_DIRECTION_PULL && ranks_ > 1;
      results[rank] = pulled ? norm.allocate(rank, part(rank)) : norm.outputs(rank);
      sums[rank] = norm.normalising({{{}, part(rank)}}, results[rank]);
    }
    scatter_and_sum(std::move(sums), FERRY_DIRECTION_PUSH);
    Blocks blocks;
    for (int to = 0; to < ranks_; ++to) {
      for (int from = 0; from < ranks_; ++from) {
        for (int index = 0; const Place& result : results[from]) {
          blocks.push_back({.from = result,
                            .receiver = to,
                            .to = norm.outputs(to)[index++],
                            .rect = norm.rect_of(result, part(from)),
                            .last = result == results[from].back()});
        }
      }
    }
    deliver(blocks, plan_.direction);
  }

  // Each rank's part goes to places[rank].
  void scatter_and_sum(const std::vector<Place>& places) {
    std::vector<Sum> sums(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) sums[rank].to = {places[rank], part(rank)};
    scatter_and_sum(std::move(sums),
                    plan_.form == FERRY_FORM_ENGINE ? FERRY_DIRECTION_PUSH : plan_.direction);
  }

  // Gives sums[r] its terms, from inputs_[every rank][r].
  void scatter_and_sum(std::vector<Sum> sums, ferry_direction direction) {
    Blocks blocks;
    for (int to = 0; to < ranks_; ++to) {
      for (int from = 0; from < ranks_; ++from) {
        blocks.push_back({inputs_[from][to], to, {}, sums[to].to.rect});
      }
    }
    deliver(blocks, direction);
    for (int to = 0; to < ranks_; ++to) {
      Sum& sum = sums[to];
      for (int from = 0; from < ranks_; ++from) sum.terms.push_back(blocks[to * ranks_ + from].to);
      append(plan_.ranks[to], std::move(sum));
    }
  }

  // Fills outputs_[every rank][r] from parts[r].
  void gather(const std::vector<Place>& parts) {
    Blocks blocks;
    for (const int to : active_) {
      for (int from = 0; from < ranks_; ++from) {
        if (problem_.open && from != to) continue;
        blocks.push_back({parts[from], to, outputs_[to][from], part(from)});
      }
      if (!problem_.open) continue;
      int chunk = 0;
      for (const GatherChunk& each : cut_chunks(problem_, rates_, plan_.direction, to)) {
        blocks.push_back({parts[each.owner], to, outputs_[to][each.owner], each.rect, chunk++});
        plan_.ranks[to].open_chunks.push_back(problem_.rows_of(each.rect));
      }
    }
    deliver(blocks, plan_.direction);
  }

  // ---- Deliveries ----

  void deliver(Blocks& blocks, ferry_direction direction) {
    const bool pushed = direction == FERRY_DIRECTION_PUSH;
    // Each rank turns to its neighbours in order, so that no two crowd the same link. Its own
    // block comes last, so that the others' staging does not depend on whether it has any.
    std::vector<Block*> order;
    for (Block& block : blocks) {
      if (block.rect.area() > 0) order.push_back(&block);
    }
    std::ranges::sort(order, {}, [&](const Block* block) {
      const int distance = (block->from.rank - block->receiver) * (pushed ? 1 : -1);
      return std::pair((distance + ranks_ - 1) % ranks_, block);
    });
    if (pushed) {
      push(order);
    } else {
      pull(order);
    }
  }

  void pull(const std::vector<Block*>& blocks) {
    std::map<std::pair<int, int>, Place> copies;  // of areas that several ranks may read
    for (Block* block : blocks) {
      const std::pair source(block->from.rank, block->from.area);
      if (block->local() && copies_while_staging() && copies.contains(source)) {
        add(block->receiver, CopyStep{block->to, block->from, block->rect});
        block->from = block->to;
        continue;
      }
      if (block->local() ? !detours() : reach(block->from)) continue;
      Place& copy = copies[source];
      if (!copy || is_all_to_all()) {
        Area area = plan_.area(block->from);
        if (is_all_to_all()) area.rect = block->rect;
        copy = add_staging(block->from.rank, area.rect, area.addend);
        stage({copy, block->from, area.rect});
      }
      block->from = copy;
    }
    synchronise();
    for (Block* block : blocks) {
      if (!block->to) block->to = by_engine_ && !block->local() ? landing(*block) : block->from;
      move(block->receiver, *block, block->to, block->chunk);
    }
    run_moves();
    lent_ = true;
  }

  void push(const std::vector<Block*>& blocks) {
    if (barriers_ == 0 && scratch() != Space::kMailbox) synchronise();
    const int signals = by_engine_ ? take_signals() : 0;
    std::vector<CopyStep> last_legs;
    for (Block* block : blocks) {
      if (!block->to) block->to = block->local() ? block->from : landing(*block);
      Place to = block->to;
      if (block->local() ? detours() : !reach(to)) {
        to = landing(*block);
        last_legs.push_back({block->to, to, block->rect});
      }
      const int signal = block->chunk >= 0 ? block->chunk : signals + block->from.rank;
      move(block->from.rank, *block, to, block->last ? signal : kNoSignal);
    }
    run_moves();
    if (!by_engine_) synchronise();
    for (const CopyStep& leg : last_legs) stage(leg);
  }

  // Gives a copy to `mover`. An engine then raises `signal` at the receiver, unless it is negative.
  void move(int mover, const Block& block, const Place& to, int signal) {
    if (to.rank == block.from.rank && to.area == block.from.area) return;
    if (block.local() || !by_engine_) {
      due_[mover].on_stream.push_back({to, block.from, block.rect});
      return;
    }
    const CopyStep copy{to, block.from, block.rect, signal};
    std::vector<Step>& steps = due_[mover].queues.to(peer_of(copy, mover));
    steps.emplace_back(copy);
    if (signal < 0) return;
    steps.emplace_back(SignalStep{block.receiver, signal});
    due_[block.receiver].await.signals.set(signal);
  }

  // A rank joins its queues before it awaits its peers', so that no kernel spins while they work.
  void run_moves() {
    // A rank's own copy between the start and its join forks the stream. That gains nothing for an
    // all-gather in place, whose copy is idle. And in a shared context a graph's branch can land in
    // a hardware queue behind a peer's later call, which waits for it.
    const bool copies_first =
        problem_.shares_context || (problem_.in_place && problem_.operation == FERRY_ALL_GATHER);
    for (const int rank : active_) {
      RankPlan& own = plan_.ranks[rank];
      Due due = std::exchange(due_[rank], nothing_due(rank));
      const auto copy = [&] {
        own.stream.insert(own.stream.end(), due.on_stream.begin(), due.on_stream.end());
      };
      if (copies_first) copy();
      const JoinStep join = std::move(due.queues).start(own, issuer_of(plan_));
      if (!copies_first) copy();
      if (problem_.open) add(rank, PauseStep{});
      append(own, join);
      append(own, due.await);
    }
  }

  Due nothing_due(int rank) const { return {QueueBuilder(rank, ranks_, rates_.queues)}; }

  // ---- Memory ----

  Space scratch() const { return method_.space; }
  bool is_all_to_all() const { return problem_.operation == FERRY_ALL_TO_ALL; }
  Rect whole() const { return elements(0, problem_.count); }
  Rect part(int rank) const { return elements(problem_.first(rank), problem_.counts[rank]); }
  Rect elements(int64_t first, int64_t length) const {
    const int64_t row = problem_.row_length;
    return problem_.normed ? Rect{first / row, length / row, 0, row} : run_of(first, length);
  }

  // Whether a rank's own block is staged too, as it may land on another that has yet to leave.
  // With compute units it always is, so that every rank has as many staging areas.
  bool detours() const { return is_all_to_all() && (problem_.in_place || !by_engine_); }

  // A processor fills its own part of the output in the pass that stages its shard.
  bool copies_while_staging() const {
    return problem_.on_cpu && !by_engine_ && problem_.operation == FERRY_ALL_GATHER;
  }

  // Lets a peer use the area where it is, if that can be.
  bool reach(const Place& place) {
    const Space space = plan_.area(place).space;
    if (space == scratch()) return true;
    const bool input = space == Space::kInput;
    if (!method_.lends || detours() || !(input ? problem_.input_in_heap : problem_.output_in_heap))
      return false;
    Tensor& tensor = plan_.tensors[plan_.area(place).tensor];
    (input ? tensor.input_in_heap : tensor.output_in_heap) = true;
    return true;
  }

  // Whether one slice of the rank's output can lie over another slice of its input, which the
  // kernel may not have read yet. It then works on a copy of the input.
  bool shuffles(int rank) const {
    for (int peer = 0; peer < ranks_ && problem_.in_place && !by_engine_; ++peer) {
      if (problem_.sent(rank, peer) != problem_.sent(peer, rank)) return true;
    }
    return false;
  }

  Place copy_input(int rank) {
    const int64_t first = problem_.first(rank * ranks_);
    const Rect all = run_of(first, problem_.first((rank + 1) * ranks_) - first);
    const Place copy = plan_.allocate(rank, {0, Space::kWorkspace, all, 0, all.columns});
    append(plan_.ranks[rank], CopyStep{copy, add_area(rank, Space::kInput, all, 0), all});
    return copy;
  }

  // `first` counts elements.
  Place add_area(int rank, Space space, const Rect& rect, int64_t first, int addend = kWhole) {
    return plan_.add_area(
        rank, {0, space, rect, first * element_bytes(problem_.dtype), rect.columns, addend});
  }

  std::vector<Place> add_parts(int rank, Space space, int addend = kWhole) {
    std::vector<Place> parts(ranks_);
    for (int owner = 0; owner < ranks_; ++owner) {
      parts[owner] = add_area(rank, space, part(owner), problem_.first(owner), addend);
    }
    return parts;
  }

  Place add_staging(int rank, const Rect& rect, int addend) {
    return plan_.allocate(rank, {0, scratch(), rect, 0, rect.columns, addend}, kStagingAlignment);
  }

  Slices slices(bool closes) const {
    const auto starts_with_handshake = [&](int rank) {
      return std::holds_alternative<MeetStep>(plan_.ranks[rank].stream.front());
    };
    const bool opens = std::ranges::all_of(active_, starts_with_handshake);
    std::optional<Slices> cut =
        cut_slices(problem_, method_, static_cast<int>(plan_.bytes_in(scratch())),
                   barriers_ - (opens ? 1 : 0));
    if (!cut) fail(FERRY_ERROR_INTERNAL, "the slices of the plan have no room");
    cut->opens = opens;
    cut->closes = closes;
    return *cut;
  }

  Place landing(const Block& block) {
    return add_staging(block.receiver, block.rect, plan_.area(block.from).addend);
  }

  // ---- The stream ----

  void add(int rank, const StreamStep& step) { plan_.ranks[rank].stream.push_back(step); }

  void stage(const CopyStep& copy) {
    add(copy.to.rank, copy);
    plan_.ranks[copy.to.rank].staged = true;
  }

  // One for each rank.
  int take_signals() { return std::exchange(next_signal_, next_signal_ + kMaxRanks); }

  void synchronise() {
    if (barriers_++ > 0) {
      barrier(take_signals());
    } else {
      for (const int rank : active_) add(rank, MeetStep{});
    }
  }

  void barrier(int signals) {
    for (int rank = 0; rank < ranks_; ++rank) {
      TellStep tell{0, signals + rank};
      AwaitStep await;
      for (int peer = 0; peer < ranks_; ++peer) {
        if (peer == rank) continue;
        tell.ranks |= uint64_t{1} << peer;
        await.signals.set(signals + peer);
      }
      add(rank, tell);
      add(rank, await);
    }
  }

  const CollectiveProblem& problem_;
  const Rates& rates_;
  int ranks_;
  bool by_engine_;
  Method method_;
  Plan plan_;
  std::optional<NormAreas> norm_;
  std::vector<int> active_;
  std::vector<std::vector<Place>> inputs_, outputs_;  // by rank, then by part
  std::vector<Due> due_;
  int next_signal_ = 0;
  int barriers_ = 0;   // the handshake is the first; a guard at the end does not count
  bool lent_ = false;  // ranks have read each other's memory
};

// Workgroups use the mailboxes, which then lie in host memory. Engines can fill any output.
Plan plan_collective_through_host(CollectiveProblem problem, const Rates& rates, Method method) {
  const bool by_engines = method.mover == FERRY_MOVER_ENGINE;
  problem.input_in_heap = false;
  problem.output_in_heap = by_engines;
  if (by_engines) method.direction = FERRY_DIRECTION_PUSH;
  Plan plan = CollectivePlanner(problem, rates, method).plan();
  plan.through_host = true;
  if (by_engines) route_through_host(plan, rates);
  plan.direction = std::max(plan.direction, problem.tuning.direction);
  return plan;
}

}  // namespace

Plan plan_collective(const CollectiveProblem& problem, const Hardware& hardware) {
  if (hardware.nodes.several()) return plan_across_nodes(problem, hardware);
  if (!hardware.peer_access) require_through_host(name_of(problem.operation), problem.tuning);
  Plan plan;
  for (const Method& method : choose_methods(problem, hardware)) {
    plan = hardware.peer_access ? CollectivePlanner(problem, hardware.rates, method).plan()
                                : plan_collective_through_host(problem, hardware.rates, method);
    if (plan.slices) plan.slices->seconds = collective_seconds(problem, method, hardware);
    if (plan.workspace_bytes() <= problem.workspace_bytes) break;
  }
  return plan;
}

int64_t collective_workspace(const CollectiveProblem& problem) {
  if (problem.normed) {
    // A rank's part of each peer's term, and its results.
    const int64_t longest = std::ranges::max(problem.counts), row = problem.row_length;
    const int64_t term = round_up(longest / row * problem.row_bytes(), kStagingAlignment);
    const int64_t results = workspace_for_norm(longest / row, row, problem.dtype);
    return round_up((problem.ranks - 1) * term + results, kStagingAlignment);
  }
  // In place and outside the heap, everything is staged.
  const CollectiveProblem worst{.operation = problem.operation,
                                .dtype = problem.dtype,
                                .ranks = problem.ranks,
                                .count = problem.count,
                                .counts = problem.counts,
                                .in_place = true};
  const Rates rates;
  int64_t bytes = 0;
  for (const ferry_direction direction : {FERRY_DIRECTION_PUSH, FERRY_DIRECTION_PULL}) {
    if (problem.operation == FERRY_ALL_REDUCE && direction == FERRY_DIRECTION_PUSH) continue;
    const Method method{
        FERRY_MOVER_ENGINE, direction,
        problem.operation == FERRY_ALL_REDUCE ? FERRY_FORM_ENGINE : FERRY_FORM_AUTO};
    bytes = greater(bytes, CollectivePlanner(worst, rates, method).plan().workspace_bytes());
  }
  return round_up(bytes, kStagingAlignment);
}

}  // namespace ferry
