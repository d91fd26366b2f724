// An epilogue says what C is as a function of the fp32 sums. A kernel takes it as a template
// parameter, calls it on whatever it has in registers, and rounds the result once.
#pragma once

#include "kernels/common/gemm.hpp"

namespace ferry {

class ScaleAndBias {
 public:
  static constexpr int kProducts = 1;  // whose sums make one element of C

  FERRY_HD explicit ScaleAndBias(const GemmArgs& args) : args_(args) {}

  // If so, the kernel need not call it.
  FERRY_HD bool is_identity() const { return !has_bias() && args_.scale == 1; }

  // A term of C's type for each column, from this one of the schedule to the end of its pair. The
  // kernel widens them, or takes zeros if this is null.
  FERRY_HD const void* column_terms(ferry_dtype dtype, int32_t column) const {
    if (!has_bias()) return nullptr;
    const PairColumn at = locate(args_.schedule, column);
    const ConstMatrixView bias{args_.pairs[at.pair].bias, 0, dtype};
    return bias.data != nullptr ? bias.at(0, at.column) : nullptr;
  }

  // For a float, or a vector of them.
  template <typename Floats>
  FERRY_HD Floats operator()(Floats sums, Floats terms) const {
    return sums * args_.scale + terms;
  }

 private:
  FERRY_HD bool has_bias() const {
    uintptr_t any = 0;
    for (const Pair& pair : args_.pairs) any |= reinterpret_cast<uintptr_t>(pair.bias);
    return any != 0;
  }

  const GemmArgs& args_;
};

}  // namespace ferry
