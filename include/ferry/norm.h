/* A residual and an RMSNorm inside an all-reduce or a GEMM-AR. docs/norm.md is the guide. */
#ifndef FERRY_NORM_H_
#define FERRY_NORM_H_

#include <ferry/ferry.h>

/* For `norm` in ferry_collective_args or ferry_gemm_args. With s the call's usual result:
 *
 *   total  = s + residual, rounded to the call's type
 *   normed = total x weight / sqrt(mean of the row's total^2 + eps), in fp32, rounded once
 *
 * `normed` goes to the call's `output` or `c`, in place of s. All ranks pass the same residual,
 * weight and options, and all get the same bits. The arrays here are dense, and any memory that the
 * device can reach. No output shares an element with another array, except that `total` may be
 * `residual`, and an all-reduce that does not quantise may be in place. */
typedef struct ferry_norm {
  size_t size;
  const void* residual; /* the shape and type of s */
  const void* weight;   /* one for each column, in that type */
  void* total;
  float eps;
  int32_t unit_offset; /* non-zero: 1 + weight, in fp32, stands for the weight, as in Gemma */
  /* 0, or an FP8 ferry_dtype. The output then has that type, and holds normed / scale. A row's
   * scale is its largest |normed| over the type's largest value, or 1 if that comes to 0. */
  int64_t quantize;
  float* scales; /* receives one for each row, if it quantises */
} ferry_norm;

#endif /* FERRY_NORM_H_ */
