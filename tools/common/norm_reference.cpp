#include "tools/common/norm_reference.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <vector>

namespace ferry {
namespace {

// Both ends are NaN, or neither.
struct Interval {
  float low, high;

  bool holds(float value) const {
    return std::isnan(low) ? std::isnan(value) : low <= value && value <= high;
  }
};

class NormChecker {
 public:
  NormChecker(const ferry_norm& options, const Elements& sums, const NormInputs& inputs,
              const NormOutputs& found)
      : options_(options),
        sums_(sums),
        inputs_(inputs),
        found_(found),
        fp8_(static_cast<ferry_dtype>(options.quantize)),
        columns_(inputs.weight.size()),
        totals_(sums.dtype(), columns_),
        rounded_(sums.dtype(), 1),
        exact_(columns_),
        allowed_(columns_) {
    for (int bits = 0; quantises() && bits < 128 && std::isfinite(from_fp8(fp8_, bits)); ++bits) {
      levels_.push_back(from_fp8(fp8_, bits));
    }
  }

  Verdict check() {
    for (; row_ * columns_ < sums_.size() && verdict_.ok(); ++row_) {
      check_totals();
      normalise();
      const float scale = quantises() ? check_scale() : 1;
      for (int64_t column = 0; column < columns_; ++column) check_normed(column, scale);
    }
    return verdict_;
  }

 private:
  bool quantises() const { return options_.quantize != 0; }
  int64_t width() const { return Elements::width_of(sums_.dtype()); }

  float round(double value) {
    rounded_.set(0, value);
    return rounded_.get(0);
  }

  // To nearest, with ties to even, and no further than the largest.
  float round_to_fp8(float value) const {
    if (std::isnan(value)) return value;
    const double size = std::abs(value);
    auto level = std::lower_bound(levels_.begin() + 1, levels_.end() - 1, size);
    const double middle = (double{level[-1]} + level[0]) / 2;
    if (size < middle || (size == middle && (level - levels_.begin()) % 2 == 1)) --level;
    return std::copysign(*level, value);
  }

  void check_totals() {
    for (int64_t column = 0, at = row_ * columns_; column < columns_; ++column, ++at) {
      const float total = sums_.get(at) + inputs_.residual.get(at);
      totals_.set(column, std::isnan(total) ? NAN : total);
      const char* seen = &found_.total[at * width()];
      if (std::memcmp(seen, totals_.at(column), width()) == 0) continue;
      reject(fmt::format("total[{}, {}]", row_, column), read_element(sums_.dtype(), seen),
             totals_.get(column));
    }
  }

  void normalise() {
    double squares = 0;
    for (int64_t column = 0; column < columns_; ++column)
      squares += std::pow(double{totals_.get(column)}, 2);
    if (squares > FLT_MAX) squares = INFINITY;
    const auto count = static_cast<double>(columns_);
    const double factor = 1 / std::sqrt(squares / count + options_.eps);
    const double error = 0x1p-24 * (12 + count / 2048);
    for (int64_t column = 0; column < columns_; ++column) {
      const double weight = inputs_.weight.get(column) + (options_.unit_offset != 0 ? 1.0 : 0.0);
      const double exact = exact_[column] = totals_.get(column) * weight * factor;
      const float nearer = round(exact * (1 - error)), further = round(exact * (1 + error));
      allowed_[column] = exact < 0 ? Interval{further, nearer} : Interval{nearer, further};
    }
  }

  float check_scale() {
    Interval largest{0, 0};
    for (const auto& [low, high] : allowed_) {
      if (std::isnan(low) || std::isnan(largest.low)) {
        largest = {NAN, NAN};
      } else {
        largest = {std::max({largest.low, low, -high}), std::max({largest.high, high, -low})};
      }
    }
    const Interval allowed{largest.low / levels_.back(), largest.high / levels_.back()};
    const float scale = read_element(FERRY_F32, &found_.scales[row_ * sizeof(float)]);
    const bool stands_for_zero = allowed.low == 0 && scale == 1;
    if (scale == 0 || (!allowed.holds(scale) && !stands_for_zero)) {
      reject(fmt::format("scales[{}]", row_), scale, allowed.high == 0 ? 1 : allowed.high);
    }
    return scale;
  }

  void check_normed(int64_t column, float scale) {
    const int64_t at = row_ * columns_ + column;
    Interval allowed = allowed_[column];
    if (quantises())
      allowed = {round_to_fp8(allowed.low / scale), round_to_fp8(allowed.high / scale)};
    const float seen = quantises() ? from_fp8(fp8_, found_.normed[at])
                                   : read_element(sums_.dtype(), &found_.normed[at * width()]);
    if (!allowed.holds(seen))
      reject(fmt::format("normed[{}, {}]", row_, column), seen, allowed.low);
    if (const double value = double{seen} * scale; std::isfinite(value)) {
      verdict_.squared_error += std::pow(value - exact_[column], 2);
      verdict_.squared_reference += std::pow(exact_[column], 2);
    } else {
      ++verdict_.non_finite;
    }
  }

  void reject(const std::string& what, float seen, float expected) {
    if (verdict_.ok()) verdict_.mismatch = fmt::format("{} is {}, not {}", what, seen, expected);
  }

  const ferry_norm& options_;
  const Elements& sums_;
  const NormInputs& inputs_;
  const NormOutputs& found_;
  ferry_dtype fp8_;
  int64_t columns_;
  std::vector<float> levels_;  // the finite FP8 values from 0 up, by their bits
  Verdict verdict_;

  int64_t row_ = 0;
  Elements totals_, rounded_;
  std::vector<double> exact_;
  std::vector<Interval> allowed_;  // for the norm, once it is rounded to the call's type
};

}  // namespace

float from_fp8(ferry_dtype dtype, uint8_t bits) {
  const int size = bits & 0x7F;
  const int places = dtype == FERRY_E5M2 ? 2 : 3;
  const int bias = dtype == FERRY_E5M2 ? 15 : dtype == FERRY_E4M3FN ? 7 : 8;
  const int exponent = size >> places, fraction = size % (1 << places);
  float value = std::ldexp(static_cast<float>(exponent > 0 ? fraction + (1 << places) : fraction),
                           std::max(exponent, 1) - bias - places);
  if (dtype == FERRY_E5M2 && exponent == 31) value = fraction == 0 ? INFINITY : NAN;
  if ((dtype == FERRY_E4M3FN && size == 0x7F) || (dtype == FERRY_E4M3FNUZ && bits == 0x80))
    value = NAN;
  return size == bits ? value : -value;
}

Verdict check_norm(const ferry_norm& options, const Elements& sums, const NormInputs& inputs,
                   const NormOutputs& found) {
  return NormChecker(options, sums, inputs, found).check();
}

}  // namespace ferry
