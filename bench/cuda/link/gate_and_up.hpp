// An AG-GEMM case whose B is two: its first half the gate, and its second up.
#pragma once

#include "bench/cuda/link/link_case.hpp"

namespace ferry::bench {

// It must outlast its contenders, and the arguments that it has changed.
class GateAndUp {
 public:
  // With `swiglu` the one result is silu(gate) * up. Without, each product has a C of its own.
  GateAndUp(const LinkCase& link, bool swiglu);

  // Turns Ferry's call for all of B into this one.
  void apply(ferry_gemm_args& call) const;
  void poison_results() const;
  void verify(const std::string& source, Sums sums) const;

  // With no transfer: a call for each half; or one for both, and then a kernel for the activation.
  Contender cublas() const;

 private:
  size_t elements() const { return m_ * width_; }  // of one result
  const uint16_t* up() const { return link_.product.b() + width_ * k_; }
  void multiply(int version) const;

  const LinkCase& link_;
  int64_t m_, width_, k_;
  ferry_gemm_pair second_;
  DeviceArray<uint16_t> activated_{nullptr, cudaFree}, expected_{nullptr, cudaFree};  // of SwiGLU
};

}  // namespace ferry::bench
