// The types, layouts and epilogues that the GPU back ends compile each of their GEMM kernels for.
#pragma once

#include <algorithm>
#include <array>
#include <type_traits>

#include "kernels/common/epilogues/scale_and_bias.hpp"
#include "kernels/common/epilogues/swiglu.hpp"

namespace ferry {

template <ferry_dtype kAAndB, ferry_dtype kC, ferry_layout kB, typename Function = ScaleAndBias>
struct GemmVariant {
  static constexpr ferry_dtype kInput = kAAndB, kOutput = kC;
  static constexpr ferry_layout kLayout = kB;
  using Epilogue = Function;
  static constexpr int kProducts = Epilogue::kProducts;
  static constexpr bool kSwiglu = std::is_same_v<Epilogue, Swiglu>;
};
using Bf16Nk = GemmVariant<FERRY_BF16, FERRY_BF16, FERRY_LAYOUT_NK>;
using Bf16Kn = GemmVariant<FERRY_BF16, FERRY_BF16, FERRY_LAYOUT_KN>;
using F16Nk = GemmVariant<FERRY_F16, FERRY_F16, FERRY_LAYOUT_NK>;
using F16Kn = GemmVariant<FERRY_F16, FERRY_F16, FERRY_LAYOUT_KN>;
// Only for the kernels that have GemmKernel::has_swiglu.
using Bf16Swiglu = GemmVariant<FERRY_BF16, FERRY_BF16, FERRY_LAYOUT_NK, Swiglu>;
using F16Swiglu = GemmVariant<FERRY_F16, FERRY_F16, FERRY_LAYOUT_NK, Swiglu>;

// A table of what make(variant) gives for each.
template <typename Make>
constexpr auto for_each_variant(Make make) {
  return std::array{make(Bf16Nk{}), make(Bf16Kn{}),     make(F16Nk{}),
                    make(F16Kn{}),  make(Bf16Swiglu{}), make(F16Swiglu{})};
}

// The call's place in such a table, or the table's size if it has none.
inline size_t variant_of(const GemmArgs& args) {
  const auto suits = for_each_variant([&]<typename Variant>(Variant) {
    return args.input.dtype == Variant::kInput && args.b_dtype == Variant::kInput &&
           args.c_dtype == Variant::kOutput && args.b_layout == Variant::kLayout &&
           args.swiglu == Variant::kSwiglu;
  });
  return std::find(suits.begin(), suits.end(), true) - suits.begin();
}

}  // namespace ferry
