// A vendor's GEMM library, as a back end offers it. It knows nothing of signals: a plan awaits the
// rows of each call before it makes the call. One thread at a time uses it, as with its Device.
#pragma once

#include <compare>
#include <string>

#include "kernels/common/matrix_view.hpp"
#include "kernels/common/scales.hpp"

namespace ferry {

// C = scale x A x B^T + bias, accumulated in fp32 and rounded once. m, n and k are at least 1.
struct Multiplication {
  int64_t m, n, k;
  ConstMatrixView a, b;
  MatrixView c;
  const void* bias;  // [n] of C's type, or null
  float scale = 1;
  ferry_layout b_layout;
  // As in GemmArgs. Neither span is kOwner. A row stride is 0 for FERRY_SCALING_TENSOR alone. Ferry
  // gathers A's scales with a row stride of 1, and blocks a multiple of 4 elements apart.
  Scales a_scales{}, b_scales{};
  ScaleSpan a_span{}, b_span{};
  bool fast_accumulation = false;
};

// What all ranks agree on about a multiplication of FP8 operands, but for its size.
struct ScaledKind {
  ferry_dtype a_dtype, b_dtype, c_dtype;
  ferry_scaling a_scaling, b_scaling;

  auto operator<=>(const ScaledKind&) const = default;
};

class VendorGemm {
 public:
  virtual ~VendorGemm() = default;
  virtual std::string name() const = 0;  // with its version
  // Whether it runs at the library's full speed, so that a plan may prefer it to Ferry's kernels.
  virtual bool competes() const = 0;

  // Whether it multiplies this kind, given dense, aligned operands whose n and k are multiples of
  // 16. A world asks about every kind when it is made, so this must be quick.
  virtual bool has(const ScaledKind& /*kind*/) const { return false; }
  // For a call of such a kind: what it cannot take about its sizes, addresses, strides or bias, as
  // in "cuBLAS needs ..."; empty if it takes the call. Ferry's own kernel then does that call.
  virtual std::string objection(const Multiplication& /*call*/) { return {}; }

  enum class Bias {
    kAdded,     // by multiply(), if there is one
    kWantedInC  // the caller first writes it to every row of C, to which multiply() then adds
  };
  // Comes before a call enqueues anything, for each of its multiplications. A library loads a
  // kernel at its first use, and that waits for the kernels which are running: so it does that
  // here. This may wait for the world's earlier calls. It refuses what the library cannot do.
  virtual Bias ready(const Multiplication& call) { return bias_in_c(call); }
  // In stream order. It neither blocks nor allocates, and can be captured.
  virtual void multiply(const Multiplication& call, ferry_stream stream) = 0;

 protected:
  static Bias bias_in_c(const Multiplication& call) {
    return call.bias != nullptr ? Bias::kWantedInC : Bias::kAdded;
  }
};

}  // namespace ferry
