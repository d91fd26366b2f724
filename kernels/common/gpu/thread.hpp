// A thread of a portable kernel (task.hpp) on an NVIDIA or AMD GPU. Nothing here is forced
// inline, as Clang would then reorder the lanes of f32, and wait after each load to do so.
#pragma once

#include "kernels/common/gpu/convert.hpp"
#include "kernels/common/group_copy.hpp"
#include "kernels/common/row_sum.hpp"

namespace ferry {
namespace sum_detail {

using copy_detail::kInFlight;  // of the inputs' loads, before a thread adds

// What one instruction loads: 16 bytes, or a single element.
template <ferry_dtype kDtype, int kBytes>
struct Pack {
  static constexpr int kPerWord = 4 / element_bytes(kDtype);
  static constexpr int kElements = kBytes / element_bytes(kDtype);
  using Scalar = std::conditional_t<kPerWord == 1, uint32_t, uint16_t>;
  using Vector = copy_detail::Vector;

  uint32_t words[4];

  FERRY_HD static Pack load(const std::byte* from) {
    if constexpr (kBytes == 16) {
      const Vector vector = *reinterpret_cast<const Vector*>(from);
      return __builtin_bit_cast(Pack, vector);
    } else {
      return {{*reinterpret_cast<const Scalar*>(from)}};
    }
  }
  FERRY_HD void store(std::byte* to) const {
    if constexpr (kBytes == 16) {
      *reinterpret_cast<Vector*>(to) = Vector{words[0], words[1], words[2], words[3]};
    } else {
      *reinterpret_cast<Scalar*>(to) = static_cast<Scalar>(words[0]);
    }
  }
  FERRY_HD float get(int i) const {
    return widen<kDtype>(words[i / kPerWord] >> i % kPerWord * 16);
  }
  FERRY_HD void set(int i, float value) {
    const uint32_t bits =
        kPerWord == 1 ? __builtin_bit_cast(uint32_t, value) : narrow_pair<kDtype>(value, 0);
    words[i / kPerWord] |= (value != value ? quiet_nan(kDtype) : bits) << i % kPerWord * 16;
  }
  FERRY_HD static Pack rounded(const float (&sums)[kElements]) {
    Pack result{};
#pragma unroll
    for (int i = 0; i < kElements; ++i) result.set(i, sums[i]);
    return result;
  }
};

template <typename Loaded>
FERRY_HD void add_input(const RowSum& operation, int index, const Loaded& input,
                        float (&sums)[Loaded::kElements]) {
  operation.add(index, sums, [&](int i) { return input.get(i); });
}

template <ferry_dtype kDtype, int kBytes, typename From>
FERRY_HD void sum_pack(const RowSum& operation, std::byte* to, From from) {
  const int sources = operation.inputs();
  using Loaded = Pack<kDtype, kBytes>;
  float sums[Loaded::kElements];
#pragma unroll
  for (float& sum : sums) sum = -0.0F;  // which added to anything leaves it as it is
  for (int first = 0; first < sources; first += kInFlight) {
    // With no branch between them, the look-ups of the addresses overlap too.
    const std::byte* addresses[kInFlight];
#pragma unroll
    for (int s = 0; s < kInFlight; ++s) addresses[s] = from(lesser(first + s, sources - 1));
    Loaded held[kInFlight] = {};
#pragma unroll
    for (int s = 0; s < kInFlight; ++s) {
      if (first + s < sources) held[s] = Loaded::load(addresses[s]);
    }
#pragma unroll
    for (int s = 0; s < kInFlight; ++s) {
      if (first + s >= sources) break;
      add_input(operation, first + s, held[s], sums);
    }
  }
  Loaded::rounded(sums).store(to);
}

}  // namespace sum_detail

struct GpuThread : Thread {
  static constexpr bool kPairsCopies = false;

  class WordSum {
   public:
    FERRY_HD explicit WordSum(ferry_dtype dtype) : dtype_(dtype) {}

    FERRY_HD void add(const uint64_t (&terms)[kWordsAtOnce], int count) {
      with_type([&](auto pack) {
#pragma unroll
        for (int s = 0; s < kWordsAtOnce; ++s) {
          pack = {{static_cast<uint32_t>(terms[s]), static_cast<uint32_t>(terms[s] >> 32)}};
#pragma unroll
          for (int i = 0; i < decltype(pack)::kElements; ++i) {
            if (s < count) sums_[i] += pack.get(i);
          }
        }
      });
    }

    FERRY_HD uint64_t rounded() const {
      uint64_t word = 0;
      with_type([&](auto pack) {
#pragma unroll
        for (int i = 0; i < decltype(pack)::kElements; ++i) pack.set(i, sums_[i]);
        word = uint64_t{pack.words[1]} << 32 | pack.words[0];
      });
      return word;
    }

   private:
    template <typename Use>
    FERRY_HD void with_type(Use use) const {
      if (dtype_ == FERRY_BF16) {
        use(sum_detail::Pack<FERRY_BF16, 8>{});
      } else if (dtype_ == FERRY_F16) {
        use(sum_detail::Pack<FERRY_F16, 8>{});
      } else {
        use(sum_detail::Pack<FERRY_F32, 8>{});
      }
    }

    ferry_dtype dtype_;
    float sums_[4] = {-0.0F, -0.0F, -0.0F, -0.0F};
  };

  template <typename To, typename Input>
  FERRY_HD void sum_rows(const RowSum& sum, int64_t rows, int64_t columns, bool aligned, To to,
                         Input input) const {
    if (sum.dtype == FERRY_BF16) {
      sum_typed<FERRY_BF16>(sum, rows, columns, aligned, to, input);
    } else if (sum.dtype == FERRY_F16) {
      sum_typed<FERRY_F16>(sum, rows, columns, aligned, to, input);
    } else {
      sum_typed<FERRY_F32>(sum, rows, columns, aligned, to, input);
    }
  }

 private:
  template <ferry_dtype kDtype, typename To, typename Input>
  FERRY_HD void sum_typed(const RowSum& sum, int64_t rows, int64_t columns, bool aligned, To to,
                          Input input) const {
    const int64_t bytes = columns * element_bytes(kDtype);
    const int64_t whole = aligned ? bytes / 16 * 16 : 0;
    if (rows > 1) {
      sum_pairs<kDtype>(sum, rows, whole / 16, to, input);
    } else {
      sum_packs<kDtype, 16>(sum, rows, 0, whole, to, input);
    }
    sum_packs<kDtype, element_bytes(kDtype)>(sum, rows, whole, bytes, to, input);
  }

  // The first `width` vectors of every row. A thread takes two at a time, so that it has enough
  // loads under way even with two terms, and spends nothing on terms that are not there.
  template <ferry_dtype kDtype, typename To, typename Input>
  FERRY_HD void sum_pairs(const RowSum& sum, int64_t rows, int64_t width, To to,
                          Input input) const {
    using Loaded = sum_detail::Pack<kDtype, 16>;
    constexpr int kPacks = 2, kTerms = sum_detail::kInFlight / kPacks;
    const int64_t count = rows * width;
    for (int64_t i = int64_t{group} * kPacks * lanes + lane; i < count;
         i += int64_t{groups} * kPacks * lanes) {
      int64_t row[kPacks], at[kPacks];
      float sums[kPacks][Loaded::kElements];
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        const int64_t index = i + p * lanes < count ? i + p * lanes : i;
        row[p] = index / width;
        at[p] = (index - row[p] * width) * 16;
#pragma unroll
        for (float& each : sums[p]) each = -0.0F;
      }
      FERRY_ROLLED
      for (int first = 0; first < sum.inputs(); first += kTerms) {
        Loaded held[kTerms][kPacks] = {};
#pragma unroll
        for (int s = 0; s < kTerms; ++s) {
          if (first + s >= sum.inputs()) break;
#pragma unroll
          for (int p = 0; p < kPacks; ++p)
            held[s][p] = Loaded::load(input(first + s, row[p]) + at[p]);
        }
#pragma unroll
        for (int s = 0; s < kTerms; ++s) {
          if (first + s >= sum.inputs()) break;
#pragma unroll
          for (int p = 0; p < kPacks; ++p)
            sum_detail::add_input(sum, first + s, held[s][p], sums[p]);
        }
      }
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        if (i + p * lanes < count) Loaded::rounded(sums[p]).store(to(row[p]) + at[p]);
      }
    }
  }

  // Bytes `begin` up to `end` of every row.
  template <ferry_dtype kDtype, int kBytes, typename To, typename Input>
  FERRY_HD void sum_packs(const RowSum& sum, int64_t rows, int64_t begin, int64_t end, To to,
                          Input input) const {
    const int64_t width = (end - begin) / kBytes;
    for (int64_t i = int64_t{group} * lanes + lane; i < rows * width;
         i += int64_t{groups} * lanes) {
      const int64_t row = rows == 1 ? 0 : i / width;
      const int64_t at = begin + (i - row * width) * kBytes;
      sum_detail::sum_pack<kDtype, kBytes>(sum, to(row) + at,
                                           [&](int s) { return input(s, row) + at; });
    }
  }
};

}  // namespace ferry
