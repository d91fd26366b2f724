// The scales of a call's FP8 operands, from the caller's description to a kernel's.
#pragma once

#include <span>

#include "kernels/common/spread_scales.hpp"
#include "runtime/execute/addresses.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

// Those of a rank's own block of one matrix.
struct GivenScales {
  const char* name = "";
  ferry_scaling scaling = FERRY_SCALING_TENSOR;
  Scales scales{};     // at the device's address; that is null if the block is empty
  bool dense = false;  // a block of another width would have other strides
  Footprint footprint{};
};

// For a block of `rows` x `columns` elements, of which `rows_per_scale` rows share a block's scale.
// Refuses bad ones by name, and any other scaling than the one that the call has for this matrix.
GivenScales read_scales(const World& world, const ferry_scales& given, ferry_scaling scaling,
                        const Rect& block, int64_t rows_per_scale, const char* name);

// Refuses scales that come without FP8 operands.
void require_no_scales(const ferry_scales& given, const char* name);

// The buffer of a plan's tensor kAScales. Sets problem.scales_suit. With passive peers, it refuses
// scales that are not in the heap, or whose block would not hold every rank's.
Buffer buffer_of_a_scales(const World& world, const ferry_scales& given, const GivenScales& own,
                          GemmProblem& problem);

// One launch for the copies of A's scales with which `steps` start; `count` is their number.
SpreadScalesArgs arguments_of_spread(const Plan& plan, std::span<const StreamStep> steps,
                                     const Addresses& addresses, const GivenScales& given);

}  // namespace ferry
