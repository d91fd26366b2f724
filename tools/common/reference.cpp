#include "tools/common/reference.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <random>
#include <vector>

#include "base/half.hpp"
#include "tools/common/elements.hpp"

namespace ferry {
namespace {

constexpr int64_t kLongestRun = 512;
constexpr int64_t kRunsAtOnce = 32;
// By Hoeffding's inequality, errors summed with random signs pass this multiple of their norm with
// a probability under 3e-14.
constexpr double kDeviations = 8;

double dot(const double* x, const double* y, int64_t count) {
  std::array<double, 8> sums{};
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane) sums[lane] += x[i + lane] * y[i + lane];
  }
  double sum = 0;
  for (; i < count; ++i) sum += x[i] * y[i];
  for (const double part : sums) sum += part;
  return sum;
}

double rounding_of(ferry_dtype dtype) { return dtype == FERRY_BF16 ? 0x1p-8 : 0x1p-11; }

// Of a sum in fp32, as a share of its largest partial sum. Rounding errors add up as a random walk.
// Matrix units also truncate, once in 16 terms.
double accumulation_of(const ProductClaim& p, int64_t depth) {
  const auto terms = static_cast<double>(depth);
  const double of_fp8 = p.fast_accumulation ? 0x1p-10 * (1 + std::sqrt(terms) / 128) : 0x1p-11;
  return 0x1p-23 * (16 + 2 * std::sqrt(terms) + terms / 32) + (p.a_rows ? of_fp8 : 0);
}

// Gives it its leading dimensions, and its operands as rows.
ProductClaim completed(ProductClaim p) {
  if (p.lda == 0) p.lda = p.k;
  if (p.ldb == 0) p.ldb = p.b_layout == FERRY_LAYOUT_NK ? p.k : p.n;
  if (p.ldc == 0) p.ldc = p.n;
  if (p.a_rows) return p;
  const auto rows_of = [&](const uint16_t* matrix, int64_t pitch, int64_t step) {
    return [=, k = p.k, values = half_values(p.dtype)](int64_t row, double* to) {
      for (int64_t x = 0; x < k; ++x) to[x] = values[matrix[row * pitch + x * step]];
    };
  };
  const bool nk = p.b_layout == FERRY_LAYOUT_NK;
  p.a_rows = rows_of(p.a, p.lda, 1);
  p.b_rows = rows_of(p.b, nk ? p.ldb : 1, nk ? 1 : p.ldb);
  if (p.up != nullptr) p.up_rows = rows_of(p.up, nk ? p.ldb : 1, nk ? 1 : p.ldb);
  return p;
}

// A dot product, with the sizes of those of its parts that were rounded.
struct Sum {
  double total = 0;
  double magnitudes = 0;
  double squares = 0;
  double largest = 0;
};

// The bias counts as one more column of B, against a column of ones in A.
class Checker {
 public:
  Checker(const ProductClaim& product, int64_t run)
      : p_(completed(product)),
        values_(half_values(product.dtype)),
        run_(run),
        depth_(product.k + (product.bias ? 1 : 0)),
        row_(depth_, 1.0),
        column_(depth_) {
    const bool bf16 = p_.dtype == FERRY_BF16;
    rounding_ = rounding_of(p_.dtype);
    const auto roundings = static_cast<double>(1 + p_.k_counts.size());
    underflow_ = bf16 ? FLT_MIN * static_cast<double>(depth_) : 0x1p-25 * roundings;
    accumulation_ = accumulation_of(product, depth_);
    verdict_.projected = run > 1;
  }

  Verdict check() {
    for (first_ = 0; first_ < p_.n; first_ += run_ * kRunsAtOnce) {
      const int64_t last = std::min(p_.n, first_ + run_ * kRunsAtOnce);
      fold_columns(last);
      for (int64_t i = p_.first_row; i < p_.m; ++i) {
        load_row(i);
        for (int64_t j = first_; j < last; j += run_) check_run(i, j, std::min(last, j + run_));
      }
    }
    return verdict_;
  }

 private:
  void load_row(int64_t i) {
    p_.a_rows(i, row_.data());
    row_norm_ = std::sqrt(dot(row_.data(), row_.data(), depth_));
  }

  void load_column(int64_t j) {
    p_.b_rows(j, column_.data());
    if (p_.bias) column_[p_.k] = values_[p_.bias[j]];
  }

  double* fold_of(int64_t j) { return folds_.data() + (j - first_) / run_ * depth_; }

  // Sums each run's finite columns of B^T, with their signs.
  void fold_columns(int64_t last) {
    folds_.assign((last - first_ + run_ - 1) / run_ * depth_, 0.0);
    signs_.clear();
    norms_.clear();
    for (int64_t j = first_; j < last; ++j) {
      load_column(j);
      const double sign = run_ > 1 && (generator_() & 1) ? -1 : 1;
      signs_.push_back(sign);
      norms_.push_back(std::sqrt(dot(column_.data(), column_.data(), depth_)));
      if (!std::isfinite(norms_.back())) continue;
      double* fold = fold_of(j);
      for (int64_t x = 0; x < depth_; ++x) fold[x] += sign * column_[x];
    }
  }

  Sum multiply_row(const double* column) const {
    Sum sum;
    int64_t x = 0;
    for (const int64_t count : p_.k_counts) {
      const double part = dot(row_.data() + x, column + x, count);
      sum = {sum.total + part, sum.magnitudes + std::abs(part), sum.squares + part * part,
             std::max(sum.largest, std::abs(part))};
      x += count;
    }
    sum.total += dot(row_.data() + x, column + x, depth_ - x);
    return sum;
  }

  // No partial sum of the element is larger.
  double reach_of(int64_t j) const { return row_norm_ * norms_[j - first_]; }

  // Without the roundings of the parts.
  double bound_of(double c, double reach) const {
    return rounding_ * std::abs(c) + accumulation_ * reach + underflow_;
  }

  void check_element(int64_t i, int64_t j, const Sum& exact) {
    const double c = values_[p_.c[i * p_.ldc + j]];
    if (!std::isfinite(c) || !std::isfinite(reach_of(j))) return;  // check_run() judges these
    if (std::abs(c - exact.total) > bound_of(c, reach_of(j)) + rounding_ * exact.magnitudes) {
      reject("C[{}, {}] is {:.6g}, not {:.6g}", i, j, c, exact.total);
    }
  }

  void check_run(int64_t i, int64_t begin, int64_t end) {
    const Sum folded = std::isfinite(row_norm_) ? multiply_row(fold_of(begin)) : Sum{};
    double seen = 0;
    double expected = folded.total;
    double squared_bounds = 0;
    for (int64_t j = begin; j < end; ++j) {
      const double c = values_[p_.c[i * p_.ldc + j]];
      const double sign = signs_[j - first_];
      const double reach = reach_of(j);
      if (!std::isfinite(reach)) {
        ++verdict_.non_finite;
        if (std::isfinite(c)) reject("C[{}, {}] is {}, but its inputs are not finite", i, j, c);
      } else if (!std::isfinite(c)) {
        if (!verdict_.ok()) return;  // each of these costs a dot product
        expected -= sign * check_overflow(i, j, c);
        squared_bounds += std::pow(accumulation_ * reach, 2);
      } else {
        const double bound = bound_of(c, reach);
        seen += sign * c;
        squared_bounds += bound * bound;
      }
    }

    const double error = seen - expected;
    verdict_.squared_error += error * error;
    verdict_.squared_reference += expected * expected;
    if (run_ == 1) {
      check_element(i, begin, folded);
      return;
    }
    const auto count = static_cast<double>(end - begin);
    squared_bounds += rounding_ * rounding_ * folded.squares;
    const double allowed = std::sqrt(std::min(count, kDeviations * kDeviations) * squared_bounds);
    if (std::abs(error) <= allowed) return;
    if (p_.k_counts.empty()) {
      reject("a random projection of C[{}, {}:{}] is {:.6g}, not {:.6g} +- {:.2g}", i, begin, end,
             seen, expected, allowed);
    }
    // A projection only estimates the sizes of parts, so the elements themselves decide.
    for (int64_t j = begin; j < end && verdict_.ok(); ++j) {
      load_column(j);
      check_element(i, j, multiply_row(column_.data()));
    }
  }

  double rounded(double value) const { return values_[to_half(p_.dtype, value)]; }

  // An infinite or NaN result of finite inputs is right only if the exact value, which this
  // returns, rounds to it.
  double check_overflow(int64_t i, int64_t j, double c) {
    load_column(j);
    const Sum sum = multiply_row(column_.data());
    if (rounded(sum.total) == c) {
      ++verdict_.non_finite;
    } else if (std::isinf(rounded(sum.largest))) {
      reject("C[{}, {}] is {}, not {:.6g}; one rank's part of the sum is too large for {}", i, j, c,
             sum.total, dtype_name(p_.dtype));
    } else {
      reject("C[{}, {}] is {}, not {:.6g}", i, j, c, sum.total);
    }
    return sum.total;
  }

  template <typename... Args>
  void reject(fmt::format_string<Args...> format, Args&&... args) {
    if (verdict_.ok()) verdict_.mismatch = fmt::format(format, std::forward<Args>(args)...);
  }

  ProductClaim p_;
  std::span<const float, 65536> values_;
  int64_t run_;  // columns that are summed together
  int64_t depth_;
  double rounding_, underflow_, accumulation_;
  std::mt19937_64 generator_{1};  // NOLINT(bugprone-random-generator-seed): verdicts repeat
  Verdict verdict_;

  std::vector<double> row_, column_;
  double row_norm_ = 0;
  int64_t first_ = 0;  // the first of the columns that the vectors below describe
  std::vector<double> folds_, signs_, norms_;
};

class SwigluChecker {
 public:
  SwigluChecker(const ProductClaim& product, int64_t run)
      : p_(completed(product)),
        values_(half_values(product.dtype)),
        run_(run),
        accumulation_(accumulation_of(product, product.k)),
        row_(product.k),
        column_(product.k) {
    verdict_.projected = run > 1;
  }

  Verdict check() {
    std::mt19937_64 generator{1};  // NOLINT(bugprone-random-generator-seed): verdicts repeat
    for (int64_t i = p_.first_row; i < p_.m && verdict_.ok(); ++i) {
      p_.a_rows(i, row_.data());
      for (int64_t begin = 0; begin < p_.n; begin += run_) {
        const int64_t count = std::min(run_, p_.n - begin);
        const int64_t sample = begin + static_cast<int64_t>(generator() % count);
        for (int64_t j = begin; j < begin + count; ++j) {
          const double c = values_[p_.c[i * p_.ldc + j]];
          if (verdict_.ok() && (j == sample || !std::isfinite(c))) check_element(i, j, c);
        }
      }
    }
    return verdict_;
  }

 private:
  struct Product {
    double sum = 0, error = 0;  // what accumulating it in fp32 explains
  };

  Product multiply_row(const ProductClaim::Rows& b, int64_t j) {
    b(j, column_.data());
    Product product;
    for (int64_t x = 0; x < p_.k; ++x) {
      const double term = row_[x] * column_[x];
      product.sum += term;
      product.error += std::abs(term);
    }
    product.error *= accumulation_;
    return product;
  }

  void check_element(int64_t i, int64_t j, double c) {
    constexpr double kSteepest = 1.1;     // of silu
    constexpr double kSigmoid = 0x1p-16;  // the most that one in fp32 is off by, as a share
    const Product gate = multiply_row(p_.b_rows, j), up = multiply_row(p_.up_rows, j);
    const double silu = gate.sum / (1 + std::exp(-gate.sum)), exact = silu * up.sum;
    bool right = false;
    if (std::isfinite(c) && std::isfinite(exact)) {
      const double underflow = p_.dtype == FERRY_BF16 ? FLT_MIN : 0x1p-25;
      right = std::abs(c - exact) <= (rounding_of(p_.dtype) + kSigmoid) * std::abs(c) + underflow +
                                         kSteepest * gate.error * (std::abs(up.sum) + up.error) +
                                         std::abs(silu) * up.error;
      verdict_.squared_error += (c - exact) * (c - exact);
      verdict_.squared_reference += exact * exact;
    } else if (!std::isfinite(c)) {
      right = !std::isfinite(exact) || values_[to_half(p_.dtype, exact * (1 + kSigmoid))] == c;
      ++verdict_.non_finite;
    }
    if (!right) verdict_.mismatch = fmt::format("C[{}, {}] is {:.6g}, not {:.6g}", i, j, c, exact);
  }

  ProductClaim p_;
  std::span<const float, 65536> values_;
  int64_t run_;  // columns, of which one is checked
  double accumulation_;
  std::vector<double> row_, column_;
  Verdict verdict_;
};

}  // namespace

double Verdict::relative_error() const {
  return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_reference);
}

Verdict check_product(const ProductClaim& product, int64_t budget) {
  const int64_t rows = product.m - product.first_row;
  if (rows == 0 || product.n == 0) return {};
  const int64_t runs = std::max<int64_t>(budget / std::max<int64_t>(rows * product.k, 1), 1);
  const int64_t run = std::min(kLongestRun, (product.n + runs - 1) / runs);
  return product.up != nullptr || product.up_rows ? SwigluChecker(product, run).check()
                                                  : Checker(product, run).check();
}

}  // namespace ferry
