// C = silu(A gate^T) * (A up^T), from the fp32 sums of both products.
//
// The schedule has two columns for each of C's, so a tile of n columns computes n / 2 of the gate's
// and the same of up's. Each back end lays them out so that one thread holds both sums.
#pragma once

#include <cmath>

#include "kernels/common/gemm.hpp"

namespace ferry {

class Swiglu {
 public:
  static constexpr int kProducts = 2;

  FERRY_HD explicit Swiglu(const GemmArgs& /*args*/) {}

  FERRY_HD float operator()(float gate, float up) const { return gate * sigmoid(gate) * up; }

 private:
  // The GPUs' approximations are off by a few units in the last place of a float.
  FERRY_HD static float sigmoid(float x) {
    const float exponent = -1.4426950408889634F * x;
#if defined(__CUDA_ARCH__)
    float power, share;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(share) : "f"(1 + power));
    return share;
#elif defined(__HIP_DEVICE_COMPILE__)
    return __builtin_amdgcn_rcpf(1 + __builtin_amdgcn_exp2f(exponent));
#else
    return 1 / (1 + std::exp2(exponent));
#endif
  }
};

}  // namespace ferry
