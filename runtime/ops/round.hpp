// The host's side of a collective call's round (kernels/common/round.hpp).
#pragma once

#include "runtime/world/world.hpp"

namespace ferry {

// Arguments that await no signal yet.
inline RoundArgs round_args(const World& world, const Call& call) {
  RoundArgs args{world.watch(), 0, world.roster.ranks(), call};
  std::ranges::fill(args.senders, kNobody);
  return args;
}

inline void run_steps(World& world, RoundArgs& args, uint32_t steps, Stream stream) {
  args.steps = steps;
  world.device.round(args, stream);
}

// Enqueues `body` as one collective call, after the world's earlier ones.
template <typename Body>
void enqueue_call(World& world, Stream stream, Body body) {
  world.faults.check();
  world.device.begin_call(stream);
  world.commit([&] {
    body();
    world.device.end_call(stream);
  });
}

inline void barrier(World& world, Stream stream) {
  RoundArgs args = round_args(world, {Operation::kBarrier});
  enqueue_call(world, stream, [&] { run_steps(world, args, kEnter | kMeet | kLeave, stream); });
}

}  // namespace ferry
