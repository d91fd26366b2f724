// What a kernel is compiled for: one of gemm_variants.hpp's, or FP8.
#pragma once

#include "kernels/common/gemm_variants.hpp"
#include "kernels/rocm/gemm/instructions.hpp"

namespace ferry::rocm {

// One kernel serves all of the target's FP8 types, and both types of C.
template <Terms, typename Function>
struct Fp8Kernel {
  static constexpr ferry_dtype kInput = kFp8Types[0];
  static constexpr ferry_layout kLayout = FERRY_LAYOUT_NK;
  using Epilogue = Function;
  static constexpr int kProducts = Epilogue::kProducts;
  static constexpr bool kSwiglu = std::is_same_v<Epilogue, Swiglu>;
};

template <typename Variant>
inline constexpr Terms kTermsOf = Terms::k16Bits;
template <Terms kTerms, typename Function>
inline constexpr Terms kTermsOf<Fp8Kernel<kTerms, Function>> = kTerms;

template <typename Variant>
inline constexpr int kStepOf = step_terms(element_bytes(Variant::kInput));

template <ferry_dtype kOfA, ferry_dtype kOfB>
struct Fp8Types {
  static constexpr ferry_dtype kA = kOfA, kB = kOfB;
};

// Calls body(types, is_asked) for each pair of the target's FP8 types.
template <typename Body>
FERRY_DEVICE void for_each_pair_of_types(const GemmArgs& args, Body body) {
  constexpr size_t kCount = std::size(kFp8Types);
  const int32_t asked =
      (args.input.dtype != kFp8Types[0] ? kCount : 0) + (args.b_dtype != kFp8Types[0] ? 1 : 0);
  [&]<size_t... I>(std::index_sequence<I...>) __attribute__((always_inline)) {
    [[clang::always_inline]] (body(Fp8Types<kFp8Types[I / kCount], kFp8Types[I % kCount]>(),
                                   kCount == 1 || scalar(asked) == I),
                              ...);
  }
  (std::make_index_sequence<kCount * kCount>());
}

}  // namespace ferry::rocm
