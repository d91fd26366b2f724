// Turns a compute step into the arguments of its kernel.
#pragma once

#include "kernels/common/reduce.hpp"
#include "runtime/execute/addresses.hpp"
#include "runtime/execute/scales.hpp"

namespace ferry {

// What a call gives its kernels beyond the plan's tensors.
struct Parameters {
  // As in GemmArgs. The first pair's C is wherever the plan has it.
  std::array<Pair, kMaxPairs> pairs{};
  ferry_dtype a_dtype = FERRY_BF16, b_dtype = FERRY_BF16;
  ferry_layout b_layout = FERRY_LAYOUT_NK;
  bool swiglu = false;
  // Of FP8 operands. A's are the rank's own, which its GEMM reads unless the plan gathers them.
  GivenScales a_scales;
  std::array<Scales, kMaxPairs> b_scales{};
  ScaleSpan a_span{}, b_span{};
  bool fast_accumulation = false;
  float scale = 1;  // of a product, before its pair's bias
  // A sum likewise is scaled, and then gets its bias, if it has one.
  struct {
    float scale = 1;
    const void* bias = nullptr;
  } sum;
};

// Only its operands and its schedule; the rest belongs to the round.
GemmArgs arguments_of(const TiledGemm& gemm, const Addresses& addresses, const Parameters& given);
Multiplication arguments_of(const VendorCall& call, const Addresses& addresses,
                            const Parameters& given);
ReduceArgs arguments_of(const Sum& sum, const Addresses& addresses, const Parameters& given);

// As kernels take them: a bit for each signal.
void store_bits(Signals signals, std::span<uint64_t, kRoundSignals / 64> words);

}  // namespace ferry
