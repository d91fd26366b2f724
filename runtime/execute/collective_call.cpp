// Binds a plain collective.
#include <algorithm>

#include "base/digest.hpp"
#include "runtime/execute/bound_plan.hpp"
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
  require_aligned(pointer, size, name);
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

void bind_buffers(const World& world, const ferry_collective_args& args, CollectiveProblem& problem,
                  BoundPlan& bound) {
  const int64_t size = element_bytes(problem.dtype);
  const int64_t input_length = problem.input_length(), output_length = problem.output_length();
  TensorBuffers& buffers = bound.buffers.emplace_back();
  buffers.input = read_buffer(world, args.input, input_length, size, "input");
  buffers.output = read_buffer(world, args.output, output_length, size, "output");
  bound.results.result =
      footprint_of({buffers.output.data, output_length, problem.dtype}, 1, output_length);

  const bool gathers = problem.operation == FERRY_ALL_GATHER;
  const int64_t own = problem.first(problem.rank);
  const int64_t shift = gathers ? own : problem.operation == FERRY_REDUCE_SCATTER ? -own : 0;
  const auto input = reinterpret_cast<uintptr_t>(args.input);
  const auto output = reinterpret_cast<uintptr_t>(args.output);
  problem.in_place = input == output + shift * size;
  if (!problem.in_place && input_length > 0 && output_length > 0 &&
      input < output + output_length * size && output < input + input_length * size) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "output overlaps input, but not as {} in place has it",
         name_of(problem.operation));
  }
  // An empty input just past the output is not in place if it starts the next heap block.
  if (const auto& at = buffers.input.location; gathers && own == problem.count && at) {
    const Allocator& blocks = world.heap.allocator(at->memory);
    if (blocks.holds(at->offset, 1) && !blocks.holds(at->offset - 1, 2)) problem.in_place = false;
  }
  if (gathers && problem.in_place) buffers.input = buffers.output;

  problem.input_in_heap =
      buffers.input.location &&
      (problem.passive_peers || !some_buffer_is_empty(problem, &CollectiveProblem::input_length));
  problem.output_in_heap =
      buffers.output.location && !some_buffer_is_empty(problem, &CollectiveProblem::output_length);
}

// No peer reaches the caller's arrays, and one plan serves in place and out of it.
void bind_buffers_and_norm(const World& world, const ferry_collective_args& args,
                           CollectiveProblem& problem, BoundPlan& bound) {
  const ferry_dtype normed = normed_dtype(args.norm, problem.dtype);
  if (problem.normed) problem.normed = normed;
  const int64_t count = problem.count;
  const Buffer input = read_buffer(world, args.input, count, element_bytes(problem.dtype), "input");
  const Buffer output = read_buffer(world, args.output, count, element_bytes(normed), "output");
  const Footprint read = footprint_of({input.data, count, problem.dtype}, 1, count);
  bound.results.result = footprint_of({output.data, count, normed}, 1, count);
  if (overlap(read, bound.results.result) && (input.data != output.data || is_fp8(normed))) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "output overlaps input, but {}",
         is_fp8(normed) ? "is quantised" : "not as all-reduce in place has it");
  }
  bound.buffers = {{input, {}}};
  bind_norm(world, args.norm, problem.dtype, {0, count / problem.row_length, 0, problem.row_length},
            output, {{"input", read}}, bound);
}

// The digest covers all that must be equal on every rank for their plans to fit together, but for
// the places of the buffers that peers reach.
Call describe_call(const CollectiveProblem& problem, const BoundPlan& bound, uint64_t tag) {
  const Plan& plan = *bound.plan;
  const auto count = static_cast<uint64_t>(problem.count);
  Call call{
      static_cast<Operation>(static_cast<uint32_t>(Operation::kCollective) + problem.operation),
      problem.dtype, static_cast<uint32_t>(count), static_cast<uint32_t>(count >> 32)};
  const bool lends_output = problem.operation == FERRY_ALL_GATHER && problem.in_place &&
                            plan.direction == FERRY_DIRECTION_PULL && plan.lends_buffers();
  Digest digest;
  digest.add(call, plan.mover, plan.form, plan.direction, plan.mover_units,
             problem.tuning.chunk_bytes, problem.row_length, problem.open, lends_output, tag,
             bound.norm.digest);
  // A graph keeps the workspace of its capture, where a later call would not look.
  if (!plan.slices || plan.has_slots(Space::kWorkspace)) digest.add(problem.workspace_bytes);
  if (plan.slices) digest.add(plan.slices->space);
  digest.add_bytes(problem.counts.data(), problem.counts.size() * sizeof(int64_t));
  call.digest = digest.folded();
  return call;
}

}  // namespace

BoundPlan bind_collective(World& world, const ferry_collective_args& args,
                          const ferry_tuning& tuning, bool open) {
  BoundPlan bound;
  CollectiveProblem problem = read_collective(args, world.roster.ranks());
  problem.tuning = read_tuning(tuning);
  problem.rank = world.roster.rank;
  problem.passive_peers = world.roster.passive_peers;
  problem.on_cpu = world.device.traits().is_host;
  problem.shares_context = !problem.on_cpu && world.roster.ranks_in_context() > 1;
  problem.open = bound.posts_landings = open;
  problem.traced = bound.traced = tuning.trace != 0;
  problem.workspace_bytes = static_cast<int64_t>(world.heap.workspace_bytes());
  (args.norm != nullptr ? bind_buffers_and_norm : bind_buffers)(world, args, problem, bound);
  const int units = problem.on_cpu ? 1 : units_of_each_rank(world);
  bool is_new = false;
  const uint64_t tag = static_cast<uint64_t>(problem.count) << 16 ^ units;
  bound.plan = world.plans.get(problem, tag, problem.rank, [&] {
    is_new = true;
    return CachedPlan{plan_collective(problem, world.peer_queues->hardware(units))};
  });
  bound.call = describe_call(problem, bound, args.tag);
  if (is_new) log_new_plan(world, bound.call, *bound.plan);
  return bound;
}

}  // namespace ferry
