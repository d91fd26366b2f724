// Checks a GEMM's result against float64 arithmetic on the same inputs.
#pragma once

#include <ferry/ferry.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace ferry {

// The claim that C = A x B^T + bias, in host memory. A leading dimension of 0 is the dense one.
struct ProductClaim {
  ferry_dtype dtype = FERRY_BF16;
  ferry_layout b_layout = FERRY_LAYOUT_NK;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  const uint16_t* a = nullptr;
  int64_t lda = 0;
  const uint16_t* b = nullptr;
  int64_t ldb = 0;
  const uint16_t* bias = nullptr;  // optional
  const uint16_t* c = nullptr;
  int64_t ldc = 0;
  // If given, these parts of K were multiplied apart, each rounded to `dtype`, and then summed.
  std::span<const int64_t> k_counts;
  int64_t first_row = 0;  // the rows before it are not checked
  // If given, C = silu(A x B^T) * (A x up^T) instead, with no bias. It is laid out as B is.
  const uint16_t* up = nullptr;
  // For FP8 operands, these stand for `a`, `b` and `up`. Each gives the k values of one row.
  using Rows = std::function<void(int64_t row, double* values)>;
  Rows a_rows, b_rows, up_rows;
  bool fast_accumulation = false;
};

struct Verdict {
  std::string mismatch;  // the first wrong place and its values; empty if there is none
  bool projected = false;
  int64_t non_finite = 0;  // elements that are rightly infinite or NaN
  // Sums of squares over the finite elements; estimates if `projected`.
  double squared_error = 0;
  double squared_reference = 0;

  bool ok() const { return mismatch.empty(); }
  double relative_error() const;  // in the Frobenius norm
};

inline constexpr int64_t kExactBudget = int64_t{1} << 28;

// Each element may be off by its own rounding, by that of each of its parts, and by what
// accumulating in fp32 explains. It may be infinite or NaN only where the exact value, rounded, is.
//
// A GPU may sum each 128 FP8 terms, or with fast accumulation all of them, in only about 14 bits.
//
// A product of more than `budget` multiply-adds is checked by random projection: in every row, runs
// of at most 512 columns are summed with random signs. That still finds one stale tile or chunk.
// SwiGLU is not linear, so there one random element of each run is checked, and all for NaN.
Verdict check_product(const ProductClaim& product, int64_t budget = kExactBudget);

}  // namespace ferry
