#include "engines/host/openblas.hpp"

#include <cblas.h>

#include <algorithm>
#include <vector>

#include "kernels/host/convert.hpp"

namespace ferry::host {
namespace {

constexpr int64_t kSide = 256;  // of the blocks that are widened to fp32

class OpenBlas final : public VendorGemm {
 public:
  explicit OpenBlas(bool fussy) : fussy_(fussy) {}

  std::string name() const override { return "OpenBLAS"; }
  bool competes() const override { return false; }
  bool has(const ScaledKind& /*kind*/) const override { return true; }
  std::string objection(const Multiplication& call) override {
    return fussy_ && call.m % 2 != 0 ? "a hostile OpenBLAS takes FP8 rows only in pairs" : "";
  }

  void multiply(const Multiplication& call, ferry_stream /*stream*/) override {
    for (int64_t row = 0; row < call.m; row += kSide) {
      for (int64_t column = 0; column < call.n; column += kSide) multiply_block(call, row, column);
    }
  }

 private:
  using Block = std::vector<float>;

  static int extent(int64_t size, int64_t first) {
    return static_cast<int>(std::min(kSide, size - first));
  }

  void multiply_block(const Multiplication& call, int64_t row, int64_t column) {
    const bool nk = call.b_layout == FERRY_LAYOUT_NK;
    const int rows = extent(call.m, row), columns = extent(call.n, column);
    const MatrixView c = call.c.from(row, column);
    for (int64_t y = 0; y < rows && call.bias != nullptr; ++y) {
      widen(c.dtype, c.at(y), &c_[y * kSide], columns);
    }
    for (int32_t k = 0; k < call.k; k += kSide) {
      const int depth = extent(call.k, k);
      for (int64_t y = 0; y < rows; ++y) {
        widen_scaled({call.a.dtype, call.a.at(row + y, k), call.a_scales, call.a_span, row + y}, k,
                     &a_[y * kSide], depth);
      }
      const ConstMatrixView b = view_of_b(call.b, call.b_layout, column, k);
      for (int64_t y = 0; y < (nk ? columns : depth); ++y) {
        widen_scaled({b.dtype, b.at(y), call.b_scales, call.b_span,
                      ScaledRow::number_in_b(call.b_span, column + y)},
                     k, &b_[y * kSide], nk ? depth : columns);
      }
      cblas_sgemm(CblasRowMajor, CblasNoTrans, nk ? CblasTrans : CblasNoTrans, rows, columns, depth,
                  call.scale, a_.data(), kSide, b_.data(), kSide,
                  k > 0 || call.bias != nullptr ? 1 : 0, c_.data(), kSide);
    }
    for (int64_t y = 0; y < rows; ++y) narrow(c.dtype, &c_[y * kSide], c.at(y), columns);
  }

  bool fussy_;
  Block a_ = Block(kSide * kSide), b_ = a_, c_ = a_;
};

}  // namespace

std::unique_ptr<VendorGemm> make_openblas(bool fussy) { return std::make_unique<OpenBlas>(fussy); }

}  // namespace ferry::host
