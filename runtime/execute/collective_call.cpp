#include "runtime/execute/collective_call.hpp"

#include <algorithm>

#include "kernels/common/reduce.hpp"
#include "runtime/execute/exchange.hpp"
#include "runtime/execute/round.hpp"
#include "runtime/plan/operations/collective.hpp"
#include "runtime/plan/operations/collective_nodes.hpp"
#include "runtime/world/log_choices.hpp"

namespace ferry {
namespace {

// A processor's slices stay in its caches between their copy and the peer's read.
constexpr int64_t kCpuSliceBytes = 256 << 10;

// The compute units that each rank can count on, if the most crowded device is shared evenly.
int units_of_each_rank(const World& world) {
  const std::vector<Member>& members = world.roster.members;
  int64_t sharers = 1;
  for (int rank = 0; rank < world.roster.ranks() && !world.roster.passive_peers; ++rank) {
    sharers = greater<int64_t>(sharers, std::ranges::count_if(members, [&](const Member& other) {
                                 return other.shares_device(members[rank]);
                               }));
  }
  return greater(world.device.traits().units / static_cast<int>(sharers), 1);
}

Operand read_buffer(const World& world, const void* pointer, int64_t length, int64_t size,
                    const char* name) {
  Operand buffer{.location = world.heap.locate(pointer), .name = name};
  if (length == 0) return buffer;
  if (reinterpret_cast<uintptr_t>(pointer) % size != 0) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is not aligned to its {}-byte elements", name, size);
  }
  buffer.data = world.resolve(pointer, length * size, name);
  return buffer;
}

// A rank whose buffer is empty need not have one, so it cannot tell where its peers' are.
bool some_buffer_is_empty(CollectiveProblem problem, int64_t (CollectiveProblem::*length)() const) {
  for (problem.rank = 0; problem.rank < problem.ranks; ++problem.rank) {
    if ((problem.*length)() == 0) return true;
  }
  return false;
}

}  // namespace

Collective::Collective(World& world, const ferry_collective_args& args, const ferry_tuning& tuning,
                       bool open)
    : world_(world), problem_(read_collective(args, world.roster.ranks())) {
  problem_.tuning = read_tuning(tuning);
  problem_.rank = world.roster.rank;
  problem_.passive_peers = world.roster.passive_peers;
  problem_.on_cpu = world.device.traits().id == DeviceId{};
  problem_.shares_context = !problem_.on_cpu && world.roster.ranks_in_context() > 1;
  problem_.open = open;
  problem_.traced = bindings_.traced = tuning.trace != 0;
  problem_.workspace_bytes = static_cast<int64_t>(world.heap.workspace_bytes());
  bind_buffers(args);
  const int units = problem_.on_cpu ? 1 : units_of_each_rank(world);
  bool is_new = false;
  const uint64_t tag = static_cast<uint64_t>(problem_.count) << 16 ^ units;
  plan_ = world.plans.get(problem_, tag, problem_.rank, [&] {
    is_new = true;
    return CachedPlan{plan_collective(problem_, world.peer_queues->hardware(units))};
  });
  bindings_.call = describe(args.tag);
  if (is_new) log_new_plan(world, bindings_.call, *plan_);
  if (plan_->mover != FERRY_MOVER_CU) return;
  if (lends_buffers(*plan_)) {
    bindings_.call =
        with_places(bindings_.call, Addresses(world, *plan_, bindings_.input, bindings_.output));
  }
  // All ranks refuse together, so that none is left waiting.
  int64_t needed = 0;
  for (int rank = 0; rank < problem_.ranks; ++rank) needed = greater(needed, shuffled_bytes(rank));
  if (needed > problem_.workspace_bytes) {
    fail(FERRY_ERROR_OUT_OF_MEMORY,
         "this all-to-all in place needs a workspace of {} bytes, but the world's workspace_bytes "
         "is {}",
         needed, problem_.workspace_bytes);
  }
}

void Collective::bind_buffers(const ferry_collective_args& args) {
  const int64_t size = element_bytes(problem_.dtype);
  const int64_t input_length = problem_.input_length(), output_length = problem_.output_length();
  bindings_.input = read_buffer(world_, args.input, input_length, size, "input");
  bindings_.output = read_buffer(world_, args.output, output_length, size, "output");
  const auto output_bytes = static_cast<uint64_t>(output_length * size);
  bindings_.results.result = {reinterpret_cast<uintptr_t>(bindings_.output.data),
                              output_bytes != 0 ? 1U : 0U, output_bytes, output_bytes};

  const bool gathers = problem_.operation == FERRY_ALL_GATHER;
  const int64_t own = problem_.first(problem_.rank);
  const int64_t shift = gathers ? own : problem_.operation == FERRY_REDUCE_SCATTER ? -own : 0;
  const auto input = reinterpret_cast<uintptr_t>(args.input);
  const auto output = reinterpret_cast<uintptr_t>(args.output);
  problem_.in_place = input == output + shift * size;
  if (!problem_.in_place && input_length > 0 && output_length > 0 &&
      input < output + output_length * size && output < input + input_length * size) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "output overlaps input, but not as {} in place has it",
         name_of(problem_.operation));
  }
  // An empty input just past the output is not in place if it starts the next heap block.
  if (const auto& at = bindings_.input.location; gathers && own == problem_.count && at) {
    const Allocator& blocks = world_.heap.allocator(at->memory);
    if (blocks.holds(at->offset, 1) && !blocks.holds(at->offset - 1, 2)) problem_.in_place = false;
  }
  if (gathers && problem_.in_place) bindings_.input = bindings_.output;

  problem_.input_in_heap =
      bindings_.input.location &&
      (problem_.passive_peers || !some_buffer_is_empty(problem_, &CollectiveProblem::input_length));
  problem_.output_in_heap = bindings_.output.location &&
                            !some_buffer_is_empty(problem_, &CollectiveProblem::output_length);
}

// The digest covers all that must be equal on every rank for their plans to fit together, but for
// the places of the buffers that peers reach.
Call Collective::describe(uint64_t tag) const {
  const auto count = static_cast<uint64_t>(problem_.count);
  Call call{
      static_cast<Operation>(static_cast<uint32_t>(Operation::kCollective) + problem_.operation),
      problem_.dtype, static_cast<uint32_t>(count), static_cast<uint32_t>(count >> 32)};
  const bool lends_output = problem_.operation == FERRY_ALL_GATHER && problem_.in_place &&
                            plan_->direction == FERRY_DIRECTION_PULL && lends_buffers(*plan_);
  Digest digest;
  digest.add(call, plan_->mover, plan_->form, plan_->direction, plan_->mover_units,
             problem_.tuning.chunk_bytes, problem_.row_length, problem_.open, lends_output, tag);
  digest.add_bytes(problem_.counts.data(), problem_.counts.size() * sizeof(int64_t));
  call.digest = digest.folded();
  return call;
}

// Where one slice of a rank's output can lie over another slice of its input, which the kernel may
// not have read yet, it works on a copy of the input. This is the size of that copy, else 0.
int64_t Collective::shuffled_bytes(int rank) const {
  if (problem_.operation != FERRY_ALL_TO_ALL || !problem_.in_place) return 0;
  bool shuffles = false;
  int64_t length = 0;
  for (int peer = 0; peer < problem_.ranks; ++peer) {
    shuffles |= problem_.sent(rank, peer) != problem_.sent(peer, rank);
    length += problem_.sent(rank, peer);
  }
  return shuffles ? length * plan_->element_bytes : 0;
}

void Collective::enqueue_exchange(Stream stream) {
  const void* input = bindings_.input.data;
  const int64_t copied = shuffled_bytes(problem_.rank);
  if (copied > 0) bindings_.input.data = world_.heap.workspace(problem_.rank);
  int64_t slice_bytes = problem_.tuning.chunk_bytes;
  if (slice_bytes == 0)
    slice_bytes = problem_.on_cpu && !lends_buffers(*plan_) ? kCpuSliceBytes : INT64_MAX;
  ExchangeArgs args = lower_to_exchange(world_, *plan_, bindings_, slice_bytes);
  enqueue_call(world_, args.call, stream, [&] {
    args.mark = world_.captures.mark();
    if (copied > 0) world_.device.copy_bytes(bindings_.input.data, input, copied, stream);
    world_.device.launch(&args, plan_->mover_units, stream);
  });
}

void Collective::enqueue(Stream stream) {
  guard_outputs(world_, bindings_.results, stream, [&] {
    plan_->mover == FERRY_MOVER_CU ? enqueue_exchange(stream) : enqueue_plan(stream);
  });
}

void Collective::enqueue_plan(Stream stream) {
  if (problem_.open) {
    const Landings landings =
        plan_->nodes.several()
            ? landings_of(plan_->ranks.front(), problem_.row_length)
            : plan_landings(problem_, world_.peer_queues->hardware(1).rates, plan_->direction);
    Bindings bindings = bindings_;
    bindings.landings = &landings;
    execute_open(world_, plan_, bindings, stream);
  } else {
    execute(world_, plan_, bindings_, stream);
  }
}

ferry_plan_info Collective::explain() const {
  if (plan_->mover != FERRY_MOVER_CU) return ferry::explain(world_, *plan_, bindings_);
  return {
      .mover = FERRY_MOVER_CU,
      .carrier = problem_.ranks > 1 && problem_.count > 0 ? FERRY_CARRIER_CU : FERRY_CARRIER_NONE,
      .form = plan_->form,
      .direction = plan_->direction,
      .route = plan_->route,
      .mover_units = plan_->mover_units,
      .staged = plan_->ranks.front().staged};
}

}  // namespace ferry
