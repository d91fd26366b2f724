// Checks the results of a norm (<ferry/norm.h>) against float64 arithmetic on the same inputs.
#pragma once

#include <ferry/norm.h>

#include "tools/common/elements.hpp"
#include "tools/common/reference.hpp"

namespace ferry {

float from_fp8(ferry_dtype dtype, uint8_t bits);

struct NormInputs {
  Elements residual;  // whole rows
  Elements weight;    // one row
};

// As they lie in memory, with dense rows. There are scales only if it quantises.
struct NormOutputs {
  std::string total, normed, scales;

  bool operator==(const NormOutputs&) const = default;
};

// Of `options` it reads no pointer. `sums` is what the call gives without a norm.
//
// The total must be right to the bit. Every other result must be what rounding gives, as defined,
// for some norm that lies within fp32's error of the exact one.
Verdict check_norm(const ferry_norm& options, const Elements& sums, const NormInputs& inputs,
                   const NormOutputs& found);

}  // namespace ferry
