// What the reduce and the exchange kernel do to a row, before any norm (row_norm.hpp): sum its
// terms in their order, multiply by a factor and add a bias, in fp32, and round once to nearest
// even. Every back end gives the same bits. The sum starts from the first term, so -0 survives, and
// every NaN comes out as quiet_nan().
//
// A back end's thread does its share in sum_rows(sum, rows, columns, aligned, to, input). to(row)
// and input(i, row) give a row's first byte, and `aligned` says that all are multiples of 16.
//
// Its WordSum does the same to the elements of 8 bytes whose terms are in registers: it is made
// from the type, add(terms, count) takes up to kWordsAtOnce more, and rounded() gives the result.
#pragma once

#include "kernels/common/matrix_view.hpp"

// For a loop over registers, which a GPU's compiler might leave rolled.
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define FERRY_UNROLLED _Pragma("unroll")
#else
#define FERRY_UNROLLED
#endif

namespace ferry {

FERRY_HD constexpr uint32_t quiet_nan(ferry_dtype dtype) {
  return dtype == FERRY_F32 ? 0x7FC00000 : dtype == FERRY_F16 ? 0x7E00 : 0x7FC0;
}

inline constexpr int kWordsAtOnce = 8;

struct RowSum {
  ferry_dtype dtype;
  int32_t terms;
  float factor = 1;
  const void* bias = nullptr;  // one for each column

  // What it reads: the terms, and then the bias.
  FERRY_HD int inputs() const { return terms + (bias != nullptr ? 1 : 0); }

  // Adds input `index`, whose element i is value(i), to sums that have started from -0.
  template <int kCount, typename Value>
  FERRY_HD void add(int index, float (&sums)[kCount], Value value) const {
    FERRY_UNROLLED
    for (int i = 0; i < kCount; ++i) sums[i] += value(i);
    if (factor == 1 || index + 1 != terms) return;
    FERRY_UNROLLED
    for (float& sum : sums) sum *= factor;
  }
};

}  // namespace ferry
