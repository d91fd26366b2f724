#include "runtime/execute/collective_call.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "runtime/plan/operations/collective.hpp"
#include "runtime/world/log_choices.hpp"

namespace ferry {
namespace {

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

Buffer read_buffer(const World& world, const void* pointer, int64_t length, int64_t size,
                   const char* name) {
  Buffer buffer{.location = world.heap.locate(pointer), .name = name};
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
  problem_.on_cpu = world.device.traits().is_host;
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
}

void Collective::bind_buffers(const ferry_collective_args& args) {
  const int64_t size = element_bytes(problem_.dtype);
  const int64_t input_length = problem_.input_length(), output_length = problem_.output_length();
  TensorBuffers& buffers = bindings_.buffers.emplace_back();
  buffers.input = read_buffer(world_, args.input, input_length, size, "input");
  buffers.output = read_buffer(world_, args.output, output_length, size, "output");
  bindings_.results.result =
      footprint_of({buffers.output.data, output_length, problem_.dtype}, 1, output_length);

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
  if (const auto& at = buffers.input.location; gathers && own == problem_.count && at) {
    const Allocator& blocks = world_.heap.allocator(at->memory);
    if (blocks.holds(at->offset, 1) && !blocks.holds(at->offset - 1, 2)) problem_.in_place = false;
  }
  if (gathers && problem_.in_place) buffers.input = buffers.output;

  problem_.input_in_heap =
      buffers.input.location &&
      (problem_.passive_peers || !some_buffer_is_empty(problem_, &CollectiveProblem::input_length));
  problem_.output_in_heap =
      buffers.output.location && !some_buffer_is_empty(problem_, &CollectiveProblem::output_length);
}

// The digest covers all that must be equal on every rank for their plans to fit together, but for
// the places of the buffers that peers reach.
Call Collective::describe(uint64_t tag) const {
  const auto count = static_cast<uint64_t>(problem_.count);
  Call call{
      static_cast<Operation>(static_cast<uint32_t>(Operation::kCollective) + problem_.operation),
      problem_.dtype, static_cast<uint32_t>(count), static_cast<uint32_t>(count >> 32)};
  const bool lends_output = problem_.operation == FERRY_ALL_GATHER && problem_.in_place &&
                            plan_->direction == FERRY_DIRECTION_PULL && plan_->lends_buffers();
  Digest digest;
  digest.add(call, plan_->mover, plan_->form, plan_->direction, plan_->mover_units,
             problem_.tuning.chunk_bytes, problem_.row_length, problem_.open, lends_output, tag);
  // A graph keeps the workspace of its capture, where a later call would not look.
  if (!plan_->slices) digest.add(problem_.workspace_bytes);
  digest.add_bytes(problem_.counts.data(), problem_.counts.size() * sizeof(int64_t));
  call.digest = digest.folded();
  return call;
}

void Collective::enqueue(Stream stream) const {
  if (!problem_.open) return execute(world_, *plan_, bindings_, stream);
  const std::vector<Landings::Rows>& chunks = plan_->ranks.front().open_chunks;
  Landings landings{std::ssize(chunks)};
  std::ranges::copy(chunks, landings.chunks);
  Bindings bindings = bindings_;
  bindings.landings = &landings;
  execute_open(world_, plan_, std::move(bindings), stream);
}

ferry_plan_info Collective::explain() const {
  ferry_plan_info info = ferry::explain(world_, *plan_, bindings_);
  if (problem_.count == 0) info.carrier = FERRY_CARRIER_NONE;
  return info;
}

}  // namespace ferry
