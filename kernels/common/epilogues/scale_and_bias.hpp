// An epilogue says what C is as a function of the fp32 sums. A kernel takes it as a template
// parameter, calls it on whatever it has in registers, and rounds the result once.
#pragma once

#include "kernels/common/gemm.hpp"

namespace ferry {

class ScaleAndBias {
 public:
  FERRY_HD explicit ScaleAndBias(const GemmArgs& args) : args_(args) {}

  // If so, the kernel need not call it.
  FERRY_HD bool is_identity() const { return args_.bias == nullptr && args_.scale == 1; }

  // One row, with a term for each column of C. The kernel widens it, or takes zeros if it is null.
  FERRY_HD ConstMatrixView column_terms() const { return {args_.bias, 0, args_.c.dtype}; }

  // For a float, or a vector of them.
  template <typename Floats>
  FERRY_HD Floats operator()(Floats sums, Floats terms) const {
    return sums * args_.scale + terms;
  }

 private:
  const GemmArgs& args_;
};

}  // namespace ferry
