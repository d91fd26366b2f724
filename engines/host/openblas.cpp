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
  std::string name() const override { return "OpenBLAS"; }
  bool competes() const override { return false; }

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
    const auto load = [](Block& block, ConstMatrixView from, int height, int width) {
      for (int64_t y = 0; y < height; ++y) widen(from.dtype, from.at(y), &block[y * kSide], width);
    };
    const bool nk = call.b_layout == FERRY_LAYOUT_NK;
    const int rows = extent(call.m, row), columns = extent(call.n, column);
    const MatrixView c = call.c.from(row, column);
    if (call.bias != nullptr) load(c_, {c.data, c.ld, c.dtype}, rows, columns);
    for (int64_t k = 0; k < call.k; k += kSide) {
      const int depth = extent(call.k, k);
      load(a_, call.a.from(row, k), rows, depth);
      load(b_, view_of_b(call.b, call.b_layout, column, k), nk ? columns : depth,
           nk ? depth : columns);
      cblas_sgemm(CblasRowMajor, CblasNoTrans, nk ? CblasTrans : CblasNoTrans, rows, columns, depth,
                  call.scale, a_.data(), kSide, b_.data(), kSide,
                  k > 0 || call.bias != nullptr ? 1 : 0, c_.data(), kSide);
    }
    for (int64_t y = 0; y < rows; ++y) narrow(c.dtype, &c_[y * kSide], c.at(y), columns);
  }

  Block a_ = Block(kSide * kSide), b_ = a_, c_ = a_;
};

}  // namespace

std::unique_ptr<VendorGemm> make_openblas() { return std::make_unique<OpenBlas>(); }

}  // namespace ferry::host
