#include "runtime/execute/executor.hpp"

#include <algorithm>
#include <map>

#include "runtime/execute/command_writer.hpp"
#include "runtime/execute/exchange.hpp"
#include "runtime/execute/move_table.hpp"
#include "runtime/execute/round.hpp"
#include "runtime/execute/round_steps.hpp"
#include "runtime/execute/vendor_fallback.hpp"

namespace ferry {
namespace {

using Before = RoundSteps::Before;

constexpr int kSumGroupsOnAUnit = 3;

void require_means(const World& world, const BoundPlan& bound) {
  if (bound.traced && !world.tracer) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "a traced call needs a world with the setting trace=1");
  }
  if (bound.plan->issuer == FERRY_ISSUER_KERNEL && !world.kernel_queues) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "issuer kernel needs a world with kernel_queues");
  }
}

class Executor {
 public:
  // `bound` must outlive it.
  Executor(World& world, const BoundPlan& bound, Stream stream)
      : world_(world),
        device_(world.device),
        plan_(*bound.plan),
        part_(plan_.ranks.front()),
        gemm_(part_.tiled_gemm()),
        bound_(bound),
        stream_(stream),
        addresses_(world, plan_, bound.buffers),
        table_(world, plan_, addresses_),
        commands_(world, bound, addresses_),
        round_(world, addresses_.with_places(bound.call), stream),
        started_(part_.queues.size()) {
    require_means(world, bound);
  }

  const Call& call() { return round_.args().call; }

  // Whatever the vendor's GEMM has to load, it loads before a kernel of this call waits for peers.
  void ready_vendor() {
    if (!plan_.by_vendor()) return;
    require_no_open_call(world_);
    biases_.resize(part_.stream.size());
    for (size_t i = 0; i < part_.stream.size(); ++i) {
      const auto* call = kernel_of<VendorCall>(part_.stream[i]);
      if (call == nullptr) continue;
      const Multiplication arguments = arguments_of(*call, addresses_, bound_.parameters);
      if (const std::optional<GemmArgs> own = fallback_for_vendor(world_, arguments)) {
        fallbacks_.emplace(i, *own);
      } else {
        biases_[i] = world_.gemms->vendor().ready(arguments);
      }
    }
  }

  // Up to the pause, or the end.
  void begin() {
    if (plan_.slices) return run_in_slices();
    if (!needs_round()) round_.end();
    RoundArgs& args = round_.args();
    std::ranges::copy(part_.senders, args.senders);
    args.outputs = bound_.results;
    args.early = part_.starts_early();
    if (bound_.traced) {
      args.log = world_.tracer->device_log();
      world_.tracer->begin(gemm_, part_.senders);
    }
    for (const StreamStep& step : part_.stream) {
      const auto* start = std::get_if<StartStep>(&step);
      if (start != nullptr && !is_left_out(step)) prepare(*start);
      const auto* sum = kernel_of<Sum>(step);
      if (sum != nullptr && sum->gate != kNoSignal) unlaunched_.set(sum->gate);
    }
    round_.post(world_.heap.moves(), table_.bytes());
    if (spans_nodes()) round_.post(commands_.manifest());
    // The handshake spoils it with the results. No call that sends its result has a second one.
    if (const auto& sent = written().forwarded; sent && written().forwards_workspace) {
      args.outputs.gathered_a = *sent;
    }
    std::optional<Landings> posted;  // until the pause, by when it has been launched
    if (bound_.posts_landings) {
      Landings& landings = posted.emplace(Landings{std::ssize(part_.open_chunks)});
      std::ranges::copy(part_.open_chunks, landings.chunks);
      round_.post(&args.watch.control->landings,
                  std::as_bytes(std::span(&landings, 1))
                      .first(offsetof(Landings, chunks) + landings.count * sizeof(Landings::Rows)));
    }
    resume();
  }

  void resume() {
    while (next_ < part_.stream.size()) {
      const StreamStep& step = part_.stream[next_++];
      if (!is_left_out(step)) std::visit([&](const auto& each) { this->run(each); }, step);
      if (std::holds_alternative<PauseStep>(step)) return;
    }
    leave();
    spoil_behind_engines();
  }

 private:
  struct Started {
    Issuer issuer;
    std::vector<Command> commands;  // if the host drives it
    Movers movers;                  // else; those of its whole StartStep
    size_t released = 0;            // commands that release() has returned
  };

  // The kernel is a round of its own.
  void run_in_slices() {
    round_.end();
    if (first_sliced_step(plan_, part_) > 0) run(std::get<CopyStep>(part_.stream.front()));
    launch_slices(world_, bound_, addresses_, call(), stream_);
  }

  bool spans_nodes() const { return world_.relay != nullptr; }
  const EngineWrites& written() const { return commands_.writes(); }

  bool opens_gates() const { return gemm_ != nullptr && gemm_->schedule->output_chunk_count > 0; }

  bool is_left_out(const StreamStep& step) const {
    const bool gemm =
        kernel_of<TiledGemm>(step) != nullptr || kernel_of<VendorCall>(step) != nullptr;
    if (bound_.phases == FERRY_PHASES_TRANSFER_ONLY) return gemm;
    if (bound_.phases != FERRY_PHASES_GEMM_ONLY) return false;
    const auto* copy = std::get_if<CopyStep>(&step);
    // Outside a round, real peers may be filling the workspace. The last call has staged A too.
    const bool stages = copy != nullptr && plan_.area(copy->to).space == Space::kWorkspace &&
                        (needs_round() || world_.roster.passive_peers);
    return !gemm && !stages && (!needs_round() || !std::holds_alternative<MeetStep>(step));
  }

  // A GEMM that meets nobody and publishes nothing touches none of the round's words. Where graphs
  // can overlap, a lone rank's still take its lock.
  bool needs_round() const {
    const bool lone = world_.roster.ranks() == 1 && plan_.gemm != FERRY_MULTIPLIER_AUTO &&
                      world_.captures.mark().number == 0;
    if (opens_gates() || bound_.traced || spans_nodes()) return true;
    return !lone && (bound_.phases != FERRY_PHASES_GEMM_ONLY || multiplies_into_workspaces());
  }

  // Which peers may be filling, unless the rank is in a round.
  bool multiplies_into_workspaces() const {
    return !world_.roster.passive_peers &&
           std::ranges::any_of(plan_.areas[world_.roster.rank], [](const Area& area) {
             return area.tensor == kC && area.space == Space::kWorkspace;
           });
  }

  // Whether one engine runs the queues, and the stream has awaited the signal with which they end.
  bool has_said_it_is_done(const JoinStep& join) const {
    const auto queues = std::span(part_.queues).subspan(join.first, join.count);
    const auto* last = std::get_if<SignalStep>(&queues.back().steps.back());
    return plan_.issuer == FERRY_ISSUER_HOST && last != nullptr &&
           last->rank == world_.roster.rank && last->index == done_signal(last->rank) &&
           awaited_[last->index] &&
           std::ranges::count(queues, queues.back().number, &QueuePlan::number) == join.count;
  }

  // Whether some of the queues read the rank's workspace, or await a signal that a peer raises.
  bool keep_occupied(const JoinStep& queues) const {
    if (has_said_it_is_done(queues)) return false;
    const auto occupies = [&](const Step& step) {
      if (const auto* wait = std::get_if<WaitStep>(&step)) return wait->index < gate_signal(0);
      const auto* copy = std::get_if<CopyStep>(&step);
      return copy != nullptr && copy->from.rank == world_.roster.rank &&
             plan_.area(copy->from).space == Space::kWorkspace;
    };
    return std::ranges::any_of(
        std::span(part_.queues).subspan(queues.first, queues.count),
        [&](const QueuePlan& queue) { return std::ranges::any_of(queue.steps, occupies); });
  }

  bool only_waits_remain() const {
    return plan_.issuer != FERRY_ISSUER_KERNEL &&
           std::ranges::all_of(std::span(part_.stream).subspan(next_), [](const StreamStep& step) {
             return std::holds_alternative<AwaitStep>(step) ||
                    std::holds_alternative<JoinStep>(step);
           });
  }

  // Whether all that remains of the round is to await chunks, as the GEMM's tiles do, and for the
  // stream to join queues that no fault could leave waiting.
  bool ends_with_gemm() const {
    if (!plan_.kernel.can_leave || part_.starts_early() || plan_.through_host ||
        bound_.phases != FERRY_PHASES_OVERLAPPED || bound_.traced || spans_nodes() ||
        opens_gates() || plan_.issuer == FERRY_ISSUER_KERNEL || commands_.queues_wait() ||
        (bound_.results.gathered_a.rows > 0 && !gemm_->handed)) {
      return false;
    }
    // After a fault it spoils only what it computes.
    const Schedule& schedule = *gemm_->schedule;
    if (!gemm_->c || plan_.area(gemm_->c).rect.area() != int64_t{schedule.m} * schedule.n)
      return false;
    const int chunks = schedule.chunk_count;
    return std::all_of(part_.stream.begin() + static_cast<ptrdiff_t>(next_), part_.stream.end(),
                       [&](const StreamStep& step) {
                         const auto* await = std::get_if<AwaitStep>(&step);
                         return await != nullptr ? (await->signals >> chunks).none()
                                                 : std::holds_alternative<JoinStep>(step);
                       });
  }

  void prepare(const StartStep& start) {
    const Movers movers = start.issuer != Issuer::kHost ? table_.add(start) : Movers{};
    for (int queue = start.first; queue < start.first + start.count; ++queue) {
      started_[queue] = {start.issuer, {}, movers};
      if (start.issuer != Issuer::kHost) continue;
      started_[queue].commands = commands_.write(part_.queues[queue]);
    }
  }

  // The kernel that leaves cannot spoil what engines write after it, nor see a fault of another
  // node.
  void spoil_behind_engines() {
    std::vector<Footprint> outputs(written().peers_outputs.size());
    std::ranges::transform(written().peers_outputs, outputs.begin(),
                           [&](const Place& place) { return addresses_.footprint(place); });
    if (spans_nodes() || (written().own_output && left_early_)) {
      bound_.results.for_each([&](const Footprint& output) { outputs.push_back(output); });
    }
    std::erase_if(outputs, [](const Footprint& output) { return output.rows == 0; });
    enqueue_spoiling(world_, outputs, spans_nodes(), stream_);
  }

  Queue& engine_of(int queue) const {
    return bound_.own_queue ? *bound_.own_queue
                            : world_.peer_queues->queue(part_.queues[queue].number);
  }

  std::vector<Submission> submissions(int first, int count) const {
    std::vector<Submission> all;
    for (int queue = first; queue < first + count; ++queue) {
      if (started_[queue].commands.empty()) continue;
      all.push_back({&engine_of(queue), started_[queue].commands});
    }
    return all;
  }

  // Those that were given commands, each once.
  std::vector<Queue*> engines_of(std::span<const JoinStep> joins) const {
    std::vector<Queue*> queues;
    for (const JoinStep& join : joins) {
      for (const Submission& each : submissions(join.first, join.count)) {
        if (std::ranges::count(queues, each.queue) == 0) queues.push_back(each.queue);
      }
    }
    return queues;
  }

  // A call for measuring leaves its workspace to the GEMM alone.
  void leave(bool may_vacate = true, Before before = Before::kAnything) {
    if (may_vacate && bound_.phases == FERRY_PHASES_OVERLAPPED && !spans_nodes() &&
        !plan_.through_host) {
      round_.add(kVacate);
    }
    round_.add(kLeave);
    round_.flush(before);
    round_.end();
  }

  // Leaving before a last join can save a launch after the last byte. The next call follows the
  // join in any case. A rank leaves after it where that lets it vacate, and takes no more launches.
  void before_joining(const JoinStep& join) {
    const bool last = next_ == part_.stream.size(), occupied = last && keep_occupied(join);
    // A stand-in must not say that the rank has left while its engines work.
    left_early_ = last && world_.heap.has_peer_access() && (!occupied || round_.has_steps_due());
    left_early_ ? leave(!occupied, Before::kQueues) : round_.flush(Before::kQueues);
  }

  void run(const MeetStep& /*step*/) {
    round_.add(kOccupy);
    round_.add(kMeet);
    copied_ = false;
  }

  void run(const PauseStep& /*step*/) { flush_and_arm(); }

  void run(const TellStep& tell) {
    RoundArgs& args = round_.add(kTell);
    args.told = tell.ranks;
    args.told_signal = tell.index;
  }

  void run(const AwaitStep& await) {
    const Signals events = await.signals & commands_.by_event() & ~awaited_;
    const Signals left = await.signals & ~commands_.by_event();
    awaited_ |= await.signals;
    if (events.any()) round_.flush();
    for (int index = 0; index < kMaxChunks && events.any(); ++index) {
      if (events[index]) device_.await_event(device_.event(index), stream_);
    }
    if (left.none() && await.signals.any()) return;
    store_bits(left, round_.add(kClose).awaited);
    follow();  // after a pause, as this step opens every gate if the caller's kernels have not
  }

  void spread_scales() {
    const SpreadScalesArgs args = arguments_of_spread(
        plan_, std::span(part_.stream).subspan(next_ - 1), addresses_, bound_.parameters.a_scales);
    next_ += args.count - 1;
    round_.flush();
    device_.launch(&args, world_.peer_queues->groups_for(args.most_bytes()), stream_);
    copied_ = true;
  }

  void run(const CopyStep& step) {
    if (plan_.copies_scales(step)) return spread_scales();
    const Copy copy = addresses_.copy(step);
    if (copy.to == copy.from) return;
    round_.flush();
    device_.copy(copy, stream_);
    copied_ = true;
  }

  void run(const StartStep& start) {
    const Movers& movers = started_[start.first].movers;
    if (start.with_next) {
      with_next_ = start;
    } else if (start.issuer == Issuer::kKernel) {
      round_.add(kIssue).issued = movers;
    } else if (start.issuer == Issuer::kWorkgroups) {
      round_.flush();
      const MoveArgs args{world_.watch(), movers};
      device_.launch(&args, movers.groups, stream_);
    } else {
      start_engines(start);
    }
  }

  void start_engines(const StartStep& start) {
    const std::vector<Submission> all = submissions(start.first, start.count);
    if (all.empty()) return;
    if (const auto& sent = written().forwarded) {
      round_.flush();
      enqueue_spoiling(world_, {&*sent, 1}, false, stream_);
    }
    const auto* join =
        next_ < part_.stream.size() ? std::get_if<JoinStep>(&part_.stream[next_]) : nullptr;
    if (join == nullptr || join->first != start.first || join->count != start.count) {
      round_.flush(Before::kQueues);
      return device_.start(all, stream_);
    }
    ++next_;
    before_joining(*join);
    device_.run(all, stream_);
  }

  void run(const JoinStep& join) {
    uint64_t peers = 0;
    for (int queue = join.first; queue < join.first + join.count; ++queue) {
      if (started_[queue].issuer != Issuer::kKernel) continue;
      // Peers on one queue share their kernel queue too.
      peers |= uint64_t{1} << peer_of_queue(world_.roster.rank, part_.queues[queue].number,
                                            world_.roster.ranks());
    }
    if (peers != 0) round_.add(kQuiet).quieted = peers;

    const std::vector<Queue*> queues = engines_of({&join, 1});
    if (queues.empty()) return;
    before_joining(join);
    device_.join(queues, stream_);
  }

  // The next commands of the gated queues, up to a gate whose kernel has not been launched. So no
  // kernel and no command waits for anything that is submitted after it.
  std::vector<Submission> release(const StartStep& start) {
    const auto must_wait = [&](const Command& command) {
      const auto* wait = std::get_if<Wait>(&command);
      return wait != nullptr && wait->on_gate() && unlaunched_[wait->awaited.index];
    };
    std::vector<Submission> all;
    for (int queue = start.first; queue < start.first + start.count; ++queue) {
      Started& started = started_[queue];
      const auto left = std::span(started.commands).subspan(started.released);
      const std::span ready(left.begin(), std::ranges::find_if(left, must_wait));
      started.released += ready.size();
      if (!ready.empty()) all.push_back({&engine_of(queue), ready});
    }
    return all;
  }

  // Before and after the work that opens the gates of the queues that wait for it.
  void flush_and_arm() {
    if (with_next_) armed_ = release(*with_next_);
    round_.flush(armed_.empty() ? Before::kAnything : Before::kQueues);
    if (!armed_.empty()) device_.arm(armed_, stream_);
  }

  void follow() {
    if (armed_.empty()) return;
    round_.flush();
    device_.follow(std::exchange(armed_, {}), stream_);
  }

  void run(const ComputeStep& step) {
    const auto multiply = [&](const auto& kernel) {
      this->launch(arguments_of(kernel, addresses_, bound_.parameters));
    };
    std::visit(Overloaded{[&](const Sum& sum) { run(sum); }, multiply}, step.kernel);
  }

  void run(const Sum& sum) {
    ReduceArgs args = arguments_of(sum, addresses_, bound_.parameters);
    if (sum.awaited.any() || sum.gate != kNoSignal) args.watch = world_.watch();
    // One workgroup waits for the peers. The whole sum would leave no room for what they may need.
    if (((sum.awaited & ~summed_) << kMaxGates).any()) {
      ReduceArgs ahead = args;
      ahead.rows = 0;
      ahead.gate = kNoSignal;
      launch(ahead);
      args.early = true;
    }
    summed_ |= sum.awaited;
    // Each workgroup waits and publishes for itself, so there are about as many as run at once.
    const int most =
        args.watch.control != nullptr ? kSumGroupsOnAUnit * device_.traits().units : INT32_MAX;
    if (sum.norm) {
      const RowNorm norm = arguments_of_norm(sum, sum.to.rect.row, addresses_, bound_.norm);
      launch(ReduceNormArgs{args, norm}, static_cast<int>(std::min<int64_t>(most, args.rows)));
    } else {
      launch(args, most);
    }
    if (sum.gate == kNoSignal) return;
    unlaunched_.reset(sum.gate);
    if (with_next_) device_.extend(release(*with_next_), stream_);
  }

  template <std::derived_from<ReduceArgs> Args>
  void launch(const Args& args, int most_groups = INT32_MAX) {
    round_.flush();
    const int64_t bytes = args.rows * args.columns * element_bytes(args.sum.dtype);
    device_.launch(&args, std::min(world_.peer_queues->groups_for(bytes), most_groups), stream_);
  }

  void launch(const Multiplication& call) {
    if (biases_[next_ - 1] == VendorGemm::Bias::kWantedInC) {
      // A sum of one term, whose rows are all the same row.
      launch(ReduceArgs{{call.c.dtype, 1}, call.m, call.n, call.c.data, call.c.ld, {call.bias}});
    }
    round_.flush();
    if (const auto own = fallbacks_.find(next_ - 1); own != fallbacks_.end()) {
      return device_.gemm(own->second, stream_);
    }
    world_.gemms->vendor().multiply(call, stream_);
  }

  void launch(GemmArgs&& args) {
    args.workers = plan_.workers;
    args.watch = world_.watch();
    args.log = round_.args().log;
    args.ranks = world_.roster.ranks();
    if (with_next_) {
      args.movers = started_[with_next_->first].movers;
      args.send = with_next_->issuer == Issuer::kKernel ? Send::kByKernelQueues : Send::kByGate;
    }
    args.delivered = bound_.phases == FERRY_PHASES_GEMM_ONLY;
    args.follows_meet = bound_.phases == FERRY_PHASES_OVERLAPPED && gemm_->beside_handshake &&
                        !copied_ && !bound_.traced && needs_round();
    args.early = part_.starts_early() && needs_round();
    args.leaves = ends_with_gemm();
    args.forwarded = written().forwarded.has_value();
    flush_and_arm();
    if (args.leaves) round_.end();
    if (args.leaves && !written().own_output) return end_with(args);
    device_.gemm(args, stream_);
    round_.args().follows_gemm = args.early && only_waits_remain();
    follow();
  }

  void end_with(const GemmArgs& args) {
    std::vector<JoinStep> joins;
    for (; next_ < part_.stream.size(); ++next_) {
      if (const auto* join = std::get_if<JoinStep>(&part_.stream[next_])) joins.push_back(*join);
    }
    device_.gemm_and_join(args, engines_of(joins), stream_);
  }

  World& world_;
  Device& device_;
  const Plan& plan_;
  const RankPlan& part_;
  const TiledGemm* gemm_;
  const BoundPlan& bound_;
  Stream stream_;
  Addresses addresses_;
  MoveTableWriter table_;
  CommandWriter commands_;
  RoundSteps round_;
  std::vector<Started> started_;          // by queue
  std::vector<VendorGemm::Bias> biases_;  // by step of the stream
  std::map<size_t, GemmArgs> fallbacks_;  // likewise
  std::optional<StartStep> with_next_;
  std::vector<Submission> armed_;
  Signals awaited_;
  Signals unlaunched_;  // the gates of the sums to come
  Signals summed_;      // what earlier sums have awaited
  size_t next_ = 0;
  bool copied_ = false;  // on the stream, since the handshake
  bool left_early_ = false;
};

// A rank that copies nothing itself reports the carrier of what it receives.
ferry_carrier carrier_of(const World& world, const Plan& plan, const Addresses& addresses) {
  const RankPlan& part = plan.ranks.front();
  const int rank = world.roster.rank;
  if (world.roster.ranks() == 1) return FERRY_CARRIER_NONE;
  if (plan.mover != FERRY_MOVER_ENGINE) return FERRY_CARRIER_CU;
  ferry_carrier worst = FERRY_CARRIER_NONE;
  for (const QueuePlan& queue : part.queues) {
    for (const Step& step : queue.steps) {
      const auto* copy = std::get_if<CopyStep>(&step);
      if (copy == nullptr) continue;
      const ferry_memory memory =
          std::max(addresses.memory(copy->from), addresses.memory(copy->to));
      worst = std::max(worst, world.peer_queues->carrier(peer_of(*copy, rank), memory));
    }
  }
  const auto sender =
      std::ranges::find_if(part.senders, [&](int who) { return who != kNobody && who != rank; });
  if (worst != FERRY_CARRIER_NONE || sender == part.senders.end()) return worst;
  return world.peer_queues->carrier(*sender, addresses.memory({rank, 0}));
}

}  // namespace

void execute(World& world, const BoundPlan& bound, Stream stream) {
  guard_outputs(world, bound.results, stream, [&] {
    Executor executor(world, bound, stream);
    executor.ready_vendor();
    enqueue_call(world, executor.call(), stream, [&] { executor.begin(); });
  });
}

// If this throws, no call is open.
void execute_open(World& world, const std::shared_ptr<const BoundPlan>& bound, Stream stream) {
  guard_outputs(world, bound->results, stream, [&] {
    const auto executor = std::make_shared<Executor>(world, *bound, stream);
    // It owns `bound` too, which the executor refers to.
    std::function<void()> rest = [bound, executor] { executor->resume(); };
    begin_call(world, executor->call(), stream);
    enqueue_part(world, stream, [&] { executor->begin(); });
    world.open_call = {stream, bound->results, std::move(rest)};
    if (world.faults.poisoned()) finish_call(world, stream);  // which throws the world's fault
  });
}

ferry_plan_info explain(const World& world, const BoundPlan& bound) {
  const Plan& plan = *bound.plan;
  const Addresses addresses(world, plan, bound.buffers);
  require_means(world, bound);
  const RankPlan& part = plan.ranks.front();
  return {.mover = plan.mover,
          .carrier = carrier_of(world, plan, addresses),
          .issuer = plan.issuer,
          .form = plan.form,
          .direction = plan.direction,
          .route = plan.route,
          .chunks = part.chunks_received + part.chunks_sent,
          .tile_m = plan.kernel.tile_m,
          .tile_n = plan.kernel.tile_n,
          .compute_units = plan.workers * plan.kernel.units,
          .mover_units = plan.mover_units,
          .staged = part.staged,
          .gemm = plan.gemm,
          .through_host = plan.through_host};
}

}  // namespace ferry
