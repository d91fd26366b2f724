// What a back end remembers of the calls that it has had a vendor's library choose algorithms for.
#pragma once

#include <map>
#include <tuple>
#include <utility>

#include "engines/vendor_gemm.hpp"

namespace ferry {

inline constexpr uint32_t kLargestAlignment = 16;  // that any algorithm gains from

inline uint32_t alignment_of(const void* pointer) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(pointer) | kLargestAlignment;
  return static_cast<uint32_t>(bits & -bits);
}

// All that an algorithm depends on.
inline auto kind_of(const Multiplication& call) {
  const auto of = [](auto view) {
    return std::tuple(view.ld, view.dtype, alignment_of(view.data));
  };
  const auto scaled = [](const Scales& scales, ScaleSpan span) {
    return std::tuple(span, scales.row_stride, scales.span_stride, alignment_of(scales.data));
  };
  return std::tuple(call.m, call.n, call.k, of(call.a), of(call.b), of(call.c), call.b_layout,
                    call.bias != nullptr ? alignment_of(call.bias) : 0,
                    scaled(call.a_scales, call.a_span), scaled(call.b_scales, call.b_span),
                    call.fast_accumulation);
}

// It has two generations, so that what a call has made ready is still there when it multiplies.
template <typename Value>
class KnownKinds {
 public:
  // The value for the call's kind, which comes from make() if it is not known.
  const Value& find(const Multiplication& call, const auto& make) {
    const Kind kind = kind_of(call);
    if (const auto found = known_.find(kind); found != known_.end()) return found->second;
    if (auto node = forgotten_.extract(kind))
      return known_.insert(std::move(node)).position->second;
    return known_.emplace(kind, make()).first->second;
  }

  void forget_if_full() {
    if (known_.size() > kMostKinds) forgotten_ = std::exchange(known_, {});
  }

 private:
  using Kind = decltype(kind_of({}));
  static constexpr size_t kMostKinds = 4096;

  std::map<Kind, Value> known_, forgotten_;
};

}  // namespace ferry
