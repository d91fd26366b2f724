// The host's inner loop of a RowSum, with AVX2 and F16C where the processor has them.
#pragma once

#include <cfenv>

#include "kernels/common/row_sum.hpp"

namespace ferry::host {

// The caller's thread may flush subnormals to zero, or round another way than its peers do.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

// `from` has a run of `count` elements for each of the operation's inputs, and `to` may be one.
void sum(const RowSum& operation, std::byte* to, const std::byte* const* from, int64_t count);

}  // namespace ferry::host
