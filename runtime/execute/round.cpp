#include "runtime/execute/round.hpp"

#include "runtime/execute/round_steps.hpp"

namespace ferry {
namespace {

// The world already has its fault, and what follows may still work.
template <typename Step>
void try_to(Step step) noexcept {
  try {
    step();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace

void enqueue_spoiling(World& world, std::span<const Footprint> outputs, bool heeds_fault_page,
                      Stream stream) {
  for (size_t first = 0; first < outputs.size(); first += SpoilArgs::kCapacity) {
    const size_t count = lesser<size_t>(outputs.size() - first, SpoilArgs::kCapacity);
    SpoilArgs args{world.watch(), heeds_fault_page, static_cast<int32_t>(count)};
    std::ranges::copy(outputs.subspan(first, count), args.outputs);
    world.device.launch(&args, 1, stream);
  }
}

void spoil_if_poisoned(World& world, const Outputs& outputs, Stream stream) noexcept {
  if (!world.faults.poisoned()) return;
  try_to([&] {
    world.device.check_stream(stream);
    std::vector<Footprint> all;
    outputs.for_each([&](const Footprint& output) { all.push_back(output); });
    enqueue_spoiling(world, all, true, stream);
  });
}

void abandon_call(World& world, Stream stream) noexcept {
  // If any signal is low, awaiting it meets the poison, after which the step raises them all.
  RoundSteps round(world, {}, stream, kClose | kLeave);
  std::ranges::fill(round.args().awaited, UINT64_MAX);
  try_to([&] { round.flush(); });

  const auto join = [&](Queue* queue) { try_to([&] { world.device.join({&queue, 1}, stream); }); };
  for (const std::unique_ptr<Queue>& queue : world.peer_queues->queues()) join(queue.get());
  if (world.relay) {
    for (const int number : {kOutboundQueue, kInboundQueue})
      join(&world.peer_queues->queue(number));
  }
  try_to([&] { world.device.end_call(stream); });
}

void barrier(World& world, Stream stream) {
  RoundSteps round(world, {Operation::kBarrier}, stream, kEnter | kMeet | kLeave);
  Manifest manifest;
  enqueue_call(world, round.args().call, stream, [&] {
    if (world.relay) round.post(manifest);
    round.flush();
  });
}

void skip(World& world, Stream stream) {
  require_no_open_call(world);
  world.device.begin_call(stream);  // it makes no handshake, so Captures must not count it
  ++world.skips;
  RoundSteps round(world, {}, stream, kEnter | kSkip | kLeave);
  enqueue_last_part(world, stream, [&] { round.flush(); });
}

}  // namespace ferry
