// A GEMM of FP8 operands to launch, and to check against their values in float64.
#pragma once

#include <deque>

#include "kernels/common/fp8.hpp"
#include "tests/kernels/rocm/problem.hpp"

namespace ferry::rocm {

enum class Scaling { kTensor, kRows, kBlocks, kOwners };

struct Fp8Case {
  int m, k;
  std::vector<int> widths;  // of each B
  Scaling a_scaling = Scaling::kRows, b_scaling = Scaling::kRows;
  ferry_dtype a_dtype, b_dtype, c_dtype = FERRY_BF16;
  int tile_m = 64, tile_n = 128;
  bool swiglu = false, bias = false;
  bool spans_apart = false;  // neighbouring scales are those of neighbouring rows
  int tail_a = 0, tail_b = 0;
  std::vector<int> edges;  // for kOwners
};

// All that lies between its rows is NaN. Its scales end where their mapping does.
class Fp8Matrix {
 public:
  // `height` of its rows share their scales.
  Fp8Matrix(const Fp8Case& c, int rows, ferry_dtype dtype, Scaling scaling, int height, int tail)
      : dtype_(dtype),
        height_(scaling == Scaling::kTensor ? rows : height),
        ld_(round_up(c.k, 16) + 16),
        scale_rows_(ceil_div(rows, height_)),
        spans_(scaling == Scaling::kBlocks   ? ceil_div(c.k, kScaleBlock)
               : scaling == Scaling::kOwners ? static_cast<int>(c.edges.size()) - 1
                                             : 1),
        bits_(rows * ld_ + tail),
        values_(scale_rows_ * spans_),
        scales{values_.device(), scaling == Scaling::kTensor ? 0 : (c.spans_apart ? 1 : spans_),
               c.spans_apart ? scale_rows_ : 1},
        span(scaling == Scaling::kBlocks   ? ScaleSpan::kBlock
             : scaling == Scaling::kOwners ? ScaleSpan::kOwner
                                           : ScaleSpan::kWholeRow) {
    std::fill_n(bits_.host(), rows * ld_ + tail, format().nan);
    for (int k = 0; k < c.k; ++k) {
      const auto owner = std::ranges::upper_bound(c.edges, k) - c.edges.begin() - 1;
      span_of_.push_back(span == ScaleSpan::kOwner ? owner : lesser(k / kScaleBlock, spans_ - 1));
    }
  }

  // With products that sum exactly, and scales that differ widely.
  void randomise(int rows, std::mt19937& random) const {
    const auto draw = [&](int count) { return static_cast<int>(random() % count); };
    for (int row = 0; row < rows; ++row) {
      for (size_t k = 0; k < span_of_.size(); ++k) {
        at(row, k) = to_fp8(format(), static_cast<float>(draw(15) - 7) / 2);
      }
    }
    std::generate_n(values_.host(), scale_rows_ * spans_,
                    [&] { return std::ldexp(static_cast<float>(64 + draw(64)), draw(7) - 13); });
  }

  Fp8Format format() const { return Fp8Format::of(dtype_); }
  ConstMatrixView view() const { return {bits_.device(), ld_, dtype_}; }
  uint8_t& at(int row, int64_t k) const { return bits_.host()[row * ld_ + k]; }
  float& scale(int row, int64_t k) const {
    return values_.host()[scales.at(row / height_, span_of_[k]) - scales.data];
  }

  std::vector<double> dequantised(int row) const {
    std::vector<double> values(span_of_.size());
    for (size_t k = 0; k < values.size(); ++k) {
      values[k] = double{from_fp8(format(), at(row, k))} * scale(row, k);
    }
    return values;
  }

 private:
  ferry_dtype dtype_;
  int height_;
  int64_t ld_;
  int scale_rows_, spans_;
  std::vector<int32_t> span_of_;  // each column
  Mapped<uint8_t> bits_;
  Mapped<float> values_;

 public:
  const Scales scales;
  const ScaleSpan span;
};

struct Fp8Problem {
  explicit Fp8Problem(const Fp8Case& wanted)
      : shape(wanted), a(shape, shape.m, shape.a_dtype, shape.a_scaling, 1, shape.tail_a) {
    std::mt19937 random(shape.m + shape.k);
    a.randomise(shape.m, random);
    fault_page->ranks[0].timeout_ticks = 12'000'000'000;  // two minutes at 100 MHz
    args = {.input = a.view(),
            .b_dtype = shape.b_dtype,
            .c_dtype = shape.c_dtype,
            .scale = shape.swiglu ? 1 : 0.75F,
            .workers = 3,
            .watch = {control.device(), fault_page.device(), 0, 100'000},
            .schedule = {.m = shape.m,
                         .k = shape.k,
                         .tile_m = shape.tile_m,
                         .tile_n = shape.tile_n,
                         .group_m = 2,
                         .input_end = shape.m,
                         .strip_count = 1,
                         .strips = {{0, shape.m}}},
            .swiglu = shape.swiglu,
            .a_scales = a.scales,
            .a_span = a.span};
    std::ranges::copy(shape.edges, args.schedule.edges);
    for (const int n : shape.widths) add_pair(n, random);
  }

  void run() const {
    start(args);
    require(hipDeviceSynchronize());
  }

  // Whether C is right but for its rounding, and nothing else in its memory was written.
  testing::AssertionResult verdict() const {
    if (fault_page->poison != 0) return testing::AssertionFailure() << "there was a fault";
    std::vector<std::vector<double>> rows(shape.m);
    for (int row = 0; row < shape.m; ++row) rows[row] = a.dequantised(row);
    for (size_t pair = 0; pair < (shape.swiglu ? 1 : bs.size()); ++pair) {
      const Matrix& c = cs[pair];
      for (int column = 0; column < c.columns; ++column) {
        const auto first = bs[pair].dequantised(column), second = bs.back().dequantised(column);
        for (int row = 0; row < shape.m; ++row) {
          Bounded want = product(rows[row], first);
          if (shape.swiglu) want = swiglu(want, product(rows[row], second));
          if (shape.bias) want.value += from_half(shape.c_dtype, biases[pair].at(0, column));
          const double got = from_half(shape.c_dtype, c.at(row, column));
          if (!rounds_to(want, got)) {
            return testing::AssertionFailure() << "C" << pair << "[" << row << ", " << column
                                               << "] is " << got << ", not " << want.value;
          }
        }
      }
      for (int64_t i = 0; i < c.size; ++i) {
        if (i % c.ld >= c.columns && c.memory.host()[i] != Problem::kUnwritten) {
          return testing::AssertionFailure() << "C" << pair << " was written between its rows";
        }
      }
    }
    return testing::AssertionSuccess();
  }

  std::vector<uint16_t> bits_of_c() const {
    return {cs[0].memory.host(), cs[0].memory.host() + cs[0].size};
  }

  Fp8Case shape;
  Fp8Matrix a;
  std::deque<Fp8Matrix> bs;
  std::deque<Matrix> biases, cs;
  Mapped<Control> control;
  Mapped<FaultPage> fault_page;
  GemmArgs args{};

 private:
  struct Bounded {
    double value, error;  // that fp32 may have
  };

  void add_pair(int n, std::mt19937& random) {
    const size_t pair = bs.size();
    const int height = shape.b_scaling == Scaling::kBlocks ? kScaleBlock : 1;
    const Fp8Matrix& b =
        bs.emplace_back(shape, n, shape.b_dtype, shape.b_scaling, height, shape.tail_b);
    b.randomise(n, random);
    const Matrix &c = cs.emplace_back(shape.m, n, 8), &bias = biases.emplace_back(1, n, 0);
    std::fill_n(c.memory.host(), c.size, Problem::kUnwritten);
    for (int i = 0; i < n; ++i) bias.at(0, i) = to_half(shape.c_dtype, random() % 64 / 8.0);
    args.pairs[pair] =
        Pair::of(b.view(), {c.memory.device(), c.ld}, shape.bias ? bias.memory.device() : nullptr);
    args.b_scales[pair] = b.scales;
    args.b_span = b.span;
    args.schedule.n += n;
    for (size_t before = 0; before < pair && !shape.swiglu; ++before) {
      args.schedule.columns_after[before] += n;
    }
  }

  Bounded product(const std::vector<double>& row, const std::vector<double>& column) const {
    double sum = 0, magnitude = 0;
    const double *x = row.data(), *y = column.data();
    for (int k = 0; k < shape.k; ++k) {
      sum += x[k] * y[k];
      magnitude += __builtin_fabs(x[k] * y[k]);
    }
    return {sum * args.scale, magnitude * 0x1p-20};
  }

  static Bounded swiglu(const Bounded& gate, const Bounded& up) {
    const double silu = gate.value / (1 + std::exp(-gate.value));
    return {silu * up.value, 2 * gate.error * std::abs(up.value) + std::abs(silu) * up.error};
  }

  bool rounds_to(const Bounded& want, double got) const {
    if (!std::isfinite(want.value))
      return std::isnan(want.value) ? std::isnan(got) : got == want.value;
    const auto rounded = [&](double value) {
      return from_half(shape.c_dtype, to_half(shape.c_dtype, value));
    };
    const double error = want.error + std::abs(want.value) * 0x1p-18;
    return rounded(want.value - error) <= got && got <= rounded(want.value + error);
  }
};

}  // namespace ferry::rocm
