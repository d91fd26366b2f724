// What the consumer warps do: they take each subtile from the ring, through its K steps, to C.
#pragma once

#include "kernels/common/hand_over.hpp"
#include "kernels/cuda/main_loops.cuh"
#include "kernels/cuda/split_k.cuh"

namespace ferry::cuda {

// A warpgroup without rows multiplies all the same. A short subtile would else run ahead of those
// that share its operands, which costs more in the L2 cache than it saves.
//
// Consumers are the block's first warps. With `at_once`, a subtile is stored without waiting for
// the next, which the producer may then hold back until it has been.
template <bool kMaySplit, typename C>
FERRY_DEVICE void consume(const GemmArgs& args, const Split& split, Shared<C>& shared, int warp,
                          bool at_once) {
  const int lane = threadIdx.x % kWarp;
  OutputWriter<C> output(args, shared, warp, lane);
  ScaleReader<C> scales(args, shared, warp, lane);
  Stage<C> stage(shared);

  // The stores have one copy of their code outside the K loop, since each is fetched from far away.
  // Votes keep the ring in uniform registers.
  for (;;) {
    const bool holds_back = __any_sync(~0U, at_once && output.pending());
    Subtile subtile{kNoSubtile};
    if (!holds_back) {
      stage.await_data();
      // No other lane's read would precede the release.
      if (lane == 0) subtile = stage.subtile();
    }
    subtile = of_first_lane(subtile);
    const bool multiplies = __any_sync(~0U, subtile.row != kNoSubtile);
    const int32_t steps = subtile.steps;
    float sums[C::kBlockN / 2];
    if (multiplies) {
      output.expect(subtile);
      if constexpr (C::kScaled) scales.open(subtile);
      if constexpr (C::kPromotes) {
        sum_by_steps(sums, steps, args, shared, stage, scales, output, warp, lane);
      } else {
        sum_in_place(sums, steps, stage, output, warp, lane);
      }
      if constexpr (C::kScaled) scales.close(sums);
    }
    uint32_t spoiled = 0;  // its load is under way beside the last stores
    if (!multiplies && args.leaves) {
      await_previous_kernel();
      spoiled = load_relaxed(&args.watch.control->spoiled);
    }
    output.flush();
    if (!multiplies) {
      if (holds_back) continue;
      // A block cannot tell whether it is the last, so each that finds a fault spoils all of C.
      constexpr int kConsumers = C::kConsumerWarps * kWarp;
      if (args.leaves && ptx::any_among<kConsumers>(spoiled != 0)) {
        spoil_c<typename C::Epilogue>(args, threadIdx.x, kConsumers);
      }
      return;
    }
    const bool is_part = kMaySplit && steps < steps_along_k(args.schedule, C::kInput);
    const int32_t rows = C::swaps(args.schedule) ? subtile.columns : subtile.rows;
    if (__any_sync(~0U, warp * kWarpRows >= rows) ||
        (is_part && !SplitKSum<C>(split, subtile.slot, warp, lane).join(sums))) {
      output.skip();
      continue;
    }
    output.prepare(subtile);
    if constexpr (C::kScaled) scales.scale_columns(sums);
    output.take(sums);
  }
}

// Every warp of the launch calls this once it has nothing else to do. Two in each block of the TMA
// kernel start at once, and the others catch up with what those have left.
template <typename C>
FERRY_DEVICE void hand_over(const GemmArgs& args, const Shared<C>& shared) {
  if (args.handed.data == nullptr) return;
  hand_over_a(args, C::kInput,
              {static_cast<int>(threadIdx.x % kWarp), kWarp, shared.worker(args),
               static_cast<int>(gridDim.x * blockDim.x / kWarp)});
}

}  // namespace ferry::cuda
