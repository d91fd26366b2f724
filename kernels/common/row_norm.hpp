// The norm that may follow a RowSum, as <ferry/norm.h> defines it. It is written once, for every
// kernel and back end: NormRow is what happens to each word, and sum_and_norm() takes a workgroup
// through whole rows.
#pragma once

#include <cmath>

#include "kernels/common/fp8.hpp"
#include "kernels/common/moments.hpp"

namespace ferry {

// Its pointers are those of row 0.
struct RowNorm {
  ferry_dtype dtype, normed_dtype;
  int32_t columns;
  float eps;
  float weight_offset;  // 1, or -0, which changes nothing
  const std::byte *residual, *weight;
  std::byte *total, *normed;
  int64_t normed_pitch;  // the others' rows are dense
  float* scales;         // if `normed` is FP8

  FERRY_HD int64_t row_bytes() const { return int64_t{columns} * element_bytes(dtype); }
  // Whether all rows are whole, aligned words.
  FERRY_HD bool has_whole_words() const {
    const auto at = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
    return (at(residual) | at(weight) | at(total) | row_bytes()) % kWordBytes == 0;
  }
};

// One row. Words are counted from its start; one beyond its end reads as 0, and is not stored.
template <bool kWholeWords>
class NormRow {
 public:
  struct Factors {
    float norm, scale;
  };

  // A caller that knows the type restates it, so that it becomes a constant.
  FERRY_HD NormRow(const RowNorm& norm, ferry_dtype dtype, int64_t row)
      : norm_(norm), dtype_(dtype), row_(row) {}

  FERRY_HD int words() const { return static_cast<int>(ceil_div<int64_t>(bytes(), kWordBytes)); }

  // `start` is a row's.
  FERRY_HD uint64_t load(const std::byte* start, int word) const {
    if (word >= words()) return 0;
    const int64_t at = int64_t{word} * kWordBytes;
    return kWholeWords ? *reinterpret_cast<const uint64_t*>(start + at)
                       : load_word(start + at, bytes() - at);
  }
  FERRY_HD uint64_t residual(int word) const { return load(norm_.residual + row_ * bytes(), word); }
  FERRY_HD uint64_t total(int word) const { return load(norm_.total + row_ * bytes(), word); }
  FERRY_HD uint64_t weight(int word) const { return load(norm_.weight, word); }

  // Stores the total, and returns it.
  FERRY_HD uint64_t add_residual(int word, uint64_t sum, uint64_t residual) const {
    WordValues values = widen_word(dtype_, sum);
    const WordValues added = widen_word(dtype_, residual);
    for (int i = 0; i < WordValues::kCount; ++i) values.at[i] += added.at[i];
    const uint64_t total = narrow_word(dtype_, values);
    const int64_t at = int64_t{word} * kWordBytes;
    if (word < words()) store_word(norm_.total + row_ * bytes() + at, bytes() - at, total);
    return total;
  }

  FERRY_HD Moments measure(uint64_t total, uint64_t weight) const {
    const WordValues values = widen_word(dtype_, total);
    // Spelt out, or each compiler would fuse as it likes.
    const auto pair = [](float a, float b) { return std::fma(a, a, b * b); };
    Moments moments{pair(values.at[0], values.at[1]) + pair(values.at[2], values.at[3]), 0};
    if (!quantises()) return moments;
    for (const float value : weighted(total, weight).at) {
      moments.peak = greater(moments.peak, __builtin_bit_cast(uint32_t, value) & 0x7FFFFFFF);
    }
    return moments;
  }

  // Rounding keeps the order of values, so the peak gives the largest of the rounded results.
  FERRY_HD Factors factors(const Moments& row) const {
    const float norm = 1 / std::sqrt(row.squares / static_cast<float>(norm_.columns) + norm_.eps);
    if (!quantises()) return {norm, 1};
    const float largest =
        widen_word(dtype_, narrow_word(dtype_, {{float_of(row.peak) * norm}})).at[0];
    const float scale = largest / Fp8Format::of(norm_.normed_dtype).largest_value();
    return {norm, scale == 0 ? 1 : scale};
  }

  FERRY_HD void store_normed(int word, uint64_t total, uint64_t weight,
                             const Factors& factors) const {
    if (word >= words()) return;
    WordValues values = weighted(total, weight);
    for (float& value : values.at) value *= factors.norm;
    const uint64_t normed = narrow_word(dtype_, values);
    std::byte* const start = norm_.normed + row_ * norm_.normed_pitch;
    const int64_t at = int64_t{word} * kWordBytes;
    if (!quantises()) return store_word(start + at, bytes() - at, normed);

    const Fp8Format format = Fp8Format::of(norm_.normed_dtype);
    values = widen_word(dtype_, normed);
    uint32_t packed = 0;
    for (int i = 0; i < WordValues::kCount; ++i) {
      packed |= uint32_t{to_fp8(format, values.at[i] / factors.scale)} << 8 * i;
    }
    const int each = kWordBytes / element_bytes(dtype_), column = word * each;
    store_word<uint8_t>(start + column, lesser(norm_.columns - column, each), packed);
    if (word == 0) norm_.scales[row_] = float_of(bits_of(factors.scale));
  }

 private:
  FERRY_HD bool quantises() const { return is_fp8(norm_.normed_dtype); }
  FERRY_HD int64_t bytes() const { return int64_t{norm_.columns} * element_bytes(dtype_); }

  FERRY_HD WordValues weighted(uint64_t total, uint64_t weight) const {
    WordValues values = widen_word(dtype_, total);
    const WordValues weights = widen_word(dtype_, weight);
    for (int i = 0; i < WordValues::kCount; ++i)
      values.at[i] *= weights.at[i] + norm_.weight_offset;
    return values;
  }

  const RowNorm& norm_;
  ferry_dtype dtype_;
  int64_t row_;
};

namespace norm_detail {

inline constexpr int kStrandStride = kStrands * kBlockWords;  // between a lane's words

// A row of 16-bit elements that starts on a word is read with many loads under way. Any other takes
// the same steps, a word at a time.
template <bool kFast, typename Input>
class RowPass {
 public:
  FERRY_HD RowPass(const RowSum& sum, const RowNorm& norm, ferry_dtype dtype, int64_t row,
                   Input input)
      : sum_(sum), row_(norm, dtype, row), dtype_(dtype), input_(input) {}

  // `strands` is the workgroup's.
  [[gnu::always_inline]] FERRY_HD void run(const Thread& thread, Moments* strands) const {
    const Team team(thread);
    for (int strand = team.index; strand < kStrands; strand += team.count) {
      Moments so_far{};
      FERRY_ROLLED
      for (int first = strand * kBlockWords; first < row_.words();
           first += kWords * kStrandStride) {
        Moments blocks[kWords];
        team.fold(blocks, [&](int i, Moments(&words)[kWords]) { add_up(first + i, words); });
        for (const Moments& block : blocks) so_far = so_far + block;
      }
      if (team.lane == 0) strands[strand] = so_far;
    }
    sync_workgroup();
    const auto factors = row_.factors(team.fold_strands([&](int i) { return strands[i]; }));
    FERRY_ROLLED
    for (int first = thread.lane; first < row_.words(); first += kWords * thread.lanes) {
      uint64_t totals[kWords], weights[kWords];
      for (int w = 0; w < kWords; ++w) {
        totals[w] = row_.total(first + w * thread.lanes);
        weights[w] = row_.weight(first + w * thread.lanes);
      }
      FERRY_UNROLLED
      for (int w = 0; w < kWords; ++w)
        row_.store_normed(first + w * thread.lanes, totals[w], weights[w], factors);
    }
    sync_workgroup();
  }

 private:
  static constexpr int kWords = kFast ? 4 : 1, kInputs = 4;  // at once

  // Stores the totals of a lane's next words, and measures them.
  [[gnu::always_inline]] FERRY_HD void add_up(int first, Moments (&measured)[kWords]) const {
    uint64_t residuals[kWords], weights[kWords];
    WordValues sums[kWords];
    for (int w = 0; w < kWords; ++w) {
      residuals[w] = row_.residual(first + w * kStrandStride);
      weights[w] = row_.weight(first + w * kStrandStride);
      sums[w] = {{-0.0F, -0.0F, -0.0F, -0.0F}};
    }
    FERRY_ROLLED
    for (int index = 0; index < sum_.inputs(); index += kInputs) {
      uint64_t held[kInputs][kWords] = {};
      FERRY_UNROLLED
      for (int s = 0; s < kInputs; ++s) {
        if (index + s >= sum_.inputs()) break;
        const std::byte* start = input_(index + s);
        for (int w = 0; w < kWords; ++w) held[s][w] = row_.load(start, first + w * kStrandStride);
      }
      FERRY_UNROLLED
      for (int s = 0; s < kInputs; ++s) {
        if (index + s >= sum_.inputs()) break;
        for (int w = 0; w < kWords; ++w) {
          const WordValues values = widen_word(dtype_, held[s][w]);
          sum_.add(index + s, sums[w].at, [&](int i) { return values.at[i]; });
        }
      }
    }
    FERRY_UNROLLED
    for (int w = 0; w < kWords; ++w) {
      const int word = first + w * kStrandStride;
      const uint64_t total = row_.add_residual(word, narrow_word(dtype_, sums[w]), residuals[w]);
      measured[w] = row_.measure(total, weights[w]);
    }
  }

  const RowSum& sum_;
  NormRow<kFast> row_;
  ferry_dtype dtype_;
  Input input_;
};

}  // namespace norm_detail

// Every thread of a workgroup calls it, for one row. input(i) gives the row's first byte in each of
// the sum's inputs, and `aligned` says that those are multiples of 8. An input may be where
// `normed` goes.
template <typename Input>
FERRY_HD void sum_and_norm(const RowSum& sum, const RowNorm& norm, int64_t row, bool aligned,
                           const Thread& thread, Input input) {
  using norm_detail::RowPass;
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  static __attribute__((shared)) Moments strands[kStrands];
#else
  Moments strands[kStrands];
#endif
  if (!aligned || !norm.has_whole_words() || norm.dtype == FERRY_F32) {
    RowPass<false, Input>(sum, norm, norm.dtype, row, input).run(thread, strands);
  } else if (norm.dtype == FERRY_BF16) {
    RowPass<true, Input>(sum, norm, FERRY_BF16, row, input).run(thread, strands);
  } else {
    RowPass<true, Input>(sum, norm, FERRY_F16, row, input).run(thread, strands);
  }
}

}  // namespace ferry
