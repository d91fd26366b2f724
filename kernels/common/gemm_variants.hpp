// The types, layouts and epilogues that the GPU back ends compile each of their GEMM kernels for.
#pragma once

#include <algorithm>
#include <array>

#include "kernels/common/epilogues/scale_and_bias.hpp"

namespace ferry {

template <ferry_dtype kAAndB, ferry_dtype kC, ferry_layout kB, typename Function = ScaleAndBias>
struct GemmVariant {
  static constexpr ferry_dtype kInput = kAAndB, kOutput = kC;
  static constexpr ferry_layout kLayout = kB;
  using Epilogue = Function;
};
using Bf16Nk = GemmVariant<FERRY_BF16, FERRY_BF16, FERRY_LAYOUT_NK>;
using Bf16Kn = GemmVariant<FERRY_BF16, FERRY_BF16, FERRY_LAYOUT_KN>;
using F16Nk = GemmVariant<FERRY_F16, FERRY_F16, FERRY_LAYOUT_NK>;
using F16Kn = GemmVariant<FERRY_F16, FERRY_F16, FERRY_LAYOUT_KN>;

// A table of what make(variant) gives for each.
template <typename Make>
constexpr auto for_each_variant(Make make) {
  return std::array{make(Bf16Nk{}), make(Bf16Kn{}), make(F16Nk{}), make(F16Kn{})};
}

// The call's place in such a table, or the table's size if it has none.
inline size_t variant_of(const GemmArgs& args) {
  const auto suits = for_each_variant([&]<typename Variant>(Variant) {
    return args.input.dtype == Variant::kInput && args.b.dtype == Variant::kInput &&
           args.c.dtype == Variant::kOutput && args.b_layout == Variant::kLayout;
  });
  return std::find(suits.begin(), suits.end(), true) - suits.begin();
}

}  // namespace ferry
