// Binds the norm of an all-reduce or a GEMM-AR, and gives it to their kernels.
#pragma once

#include <ferry/norm.h>

#include <initializer_list>

#include "kernels/common/row_norm.hpp"
#include "runtime/execute/addresses.hpp"

namespace ferry {

struct BoundPlan;

// What a call gives its norm beyond the plan's tensors.
struct NormParameters {
  const void* weight = nullptr;
  float eps = 0;
  bool unit_offset = false;
  uint32_t digest = 0;  // of what ranks must agree on; 0 without a norm
};

// A caller's array, for the messages about those that overlap.
struct NamedFootprint {
  const char* name;
  Footprint footprint;
};

// The type of the call's output. It refuses bad options by name.
ferry_dtype normed_dtype(const ferry_norm* given, ferry_dtype dtype);

// Appends the buffers of the norm's tensors (norm_areas.hpp), and lists its results. `normed` is
// the call's output, which must be listed already. `inputs` are the call's other arrays.
void bind_norm(const World& world, const ferry_norm* given, ferry_dtype dtype, const Rect& whole,
               const Buffer& normed, std::initializer_list<NamedFootprint> inputs,
               BoundPlan& bound);

// For a sum that has a norm. Its row 0 is this row of the tensors.
RowNorm arguments_of_norm(const Sum& sum, int64_t row, const Addresses& addresses,
                          const NormParameters& given);

}  // namespace ferry
