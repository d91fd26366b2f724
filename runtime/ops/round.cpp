#include "runtime/ops/round.hpp"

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

void abandon_call(World& world, Stream stream) noexcept {
  // If any signal is low, awaiting it meets the poison, after which the step raises them all.
  RoundArgs args = round_args(world, {});
  std::ranges::fill(args.awaited, UINT64_MAX);
  try_to([&] { run_steps(world, args, kClose | kLeave, stream); });

  const auto join = [&](Queue* queue) { try_to([&] { world.device.join({&queue, 1}, stream); }); };
  for (const std::unique_ptr<Queue>& queue : world.routes->queues()) join(queue.get());
  if (world.relay) {
    for (const int route : {kOutboundRoute, kInboundRoute}) join(&world.routes->queue(route));
  }
  try_to([&] { world.device.end_call(stream); });
}

}  // namespace ferry
