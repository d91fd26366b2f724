// The multiplications of FP8 operands that cuBLASLt documents. Its scales have fixed layouts, where
// Ferry's have strides.
#pragma once

#include <string_view>

#include "engines/vendor_kinds.hpp"
#include "kernels/cuda/gemm.hpp"

namespace ferry::cuda {

inline constexpr size_t kCublasWithScaleVectors = 120900;  // the first version

// `capability` is the GPU's, such as 89 for Ada. Only Hopper has scales for rows and blocks.
inline bool cublas_has(const ScaledKind& kind, int capability, size_t version) {
  if (capability < 89 || !is_nvidia_fp8(kind.a_dtype) || !is_nvidia_fp8(kind.b_dtype) ||
      (kind.a_dtype == FERRY_E5M2 && kind.b_dtype == FERRY_E5M2) ||
      kind.a_scaling != kind.b_scaling) {
    return false;
  }
  return kind.a_scaling == FERRY_SCALING_TENSOR ||
         (capability == 90 && version >= kCublasWithScaleVectors);
}

// What a call of such a kind lacks, or nothing.
inline std::string_view cublas_needs(const Multiplication& call) {
  const Scales &a = call.a_scales, &b = call.b_scales;
  if (call.n % 16 != 0 || call.k % 16 != 0) return "an N and a K that are multiples of 16";
  if (!call.a.has_whole_vectors() || !call.b.has_whole_vectors() || !call.c.has_whole_vectors()) {
    return "rows that are aligned to 16 bytes";
  }
  if (alignment_of(a.data) < 16 || alignment_of(b.data) < 16) {
    return "scales that are aligned to 16 bytes";
  }
  if (call.a_span != ScaleSpan::kBlock) {
    return a.row_stride <= 1 && b.row_stride <= 1 ? "" : "row scales that are contiguous";
  }
  // It pads each row of B's scales to four, and may read that padding.
  if (call.m % 4 != 0 || call.k % (4 * int64_t{kScaleBlock}) != 0) {
    return "an M that is a multiple of 4, and a K of 512, for block scales";
  }
  if (a.row_stride != 1 || a.span_stride != call.m) return "A's block scales dense and transposed";
  return b.span_stride == 1 && b.row_stride == call.k / kScaleBlock ? "" : "B's block scales dense";
}

}  // namespace ferry::cuda
