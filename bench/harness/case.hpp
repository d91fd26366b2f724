// A fused GEMM as rank 0 sees it, when its peers are passive.
#pragma once

#include <tuple>

#include "tools/common/shape.hpp"

namespace ferry::bench {

// Rank 0's product starts at the first row and column of C. So what it shares with a rank, which is
// shared(rank), starts at the first element of that rank's block.
struct Case : Shape {
  // The sizes are global. Where every rank gets all of C the type is f16, and else bf16.
  Case(std::string text, int count, int64_t rows, int64_t columns, int64_t depth,
       ferry_gemm_operation operation = FERRY_AG_GEMM)
      : Shape{.ranks = count, .m = rows, .n = columns, .k = depth, .gemm = operation},
        label(std::move(text)) {
    if (replicated()) dtype = FERRY_F16;
  }

  bool operator==(const Case& other) const {
    return std::tie(label, ranks, m, n, k, gemm) ==
           std::tie(other.label, other.ranks, other.m, other.n, other.k, other.gemm);
  }

  Case with_m(int64_t rows) const { return {label, ranks, rows, n, k, gemm}; }
  bool fetches_rows() const { return moves_a() && info().a_split == FERRY_DIMENSION_M; }

  // Rank 0 multiplies own_m() x k by k x own_n().
  int64_t own_m() const { return blocks(0).product.rows; }
  int64_t own_n() const { return blocks(0).product.columns; }

  // Rank 0's block of the matrix that moves. Its width is the leading dimension on every rank.
  ferry_block moving() const { return moves_a() ? blocks(0).a : blocks(0).c; }

  std::string label;
};

std::vector<Case> link_cases();        // some for each operation that does not sum
std::vector<Case> other_gemm_cases();  // more layers, and M from 256 to 32768
std::vector<Case> auto_cases();        // a few layers at each power of two up to M = 8192

}  // namespace ferry::bench
