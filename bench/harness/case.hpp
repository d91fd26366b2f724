// A fused GEMM as rank 0 sees it, when its peers are passive.
#pragma once

#include <array>
#include <tuple>

#include "tools/common/shape.hpp"

namespace ferry::bench {

// Of A and B. FP8 is e4m3fn, with a scale for each row unless they are for blocks.
enum class Precision { k16Bits, kFp8Rows, kFp8Fast, kFp8Blocks };
inline constexpr std::array kFp8Precisions{Precision::kFp8Rows, Precision::kFp8Fast,
                                           Precision::kFp8Blocks};

inline const char* name_of(Precision precision) {
  return std::array{"", "fp8-rows", "fp8-fast", "fp8-blocks"}.at(static_cast<size_t>(precision));
}

// Rank 0's product starts at the first row and column of C. So what it shares with a rank, which is
// shared(rank), starts at the first element of that rank's block.
struct Case : Shape {
  // The sizes are global. Where every rank gets all of one product the type is f16, and else bf16.
  Case(std::string text, int count, int64_t rows, int64_t columns, int64_t depth,
       ferry_gemm_operation operation = FERRY_AG_GEMM)
      : Shape{.ranks = count, .m = rows, .n = columns, .k = depth, .gemm = operation},
        label(std::move(text)) {
    if (replicated() && !sums()) dtype = FERRY_F16;
  }

  bool operator==(const Case& other) const {
    return std::tie(label, ranks, m, n, k, gemm, precision) ==
           std::tie(other.label, other.ranks, other.m, other.n, other.k, other.gemm,
                    other.precision);
  }

  Case with_m(int64_t rows) const { return {label, ranks, rows, n, k, gemm}; }
  bool may_have_fp8() const { return gemm == FERRY_AG_GEMM || gemm == FERRY_GEMM_RS; }
  bool has_fp8() const { return precision != Precision::k16Bits; }
  ferry_dtype operand_dtype() const { return has_fp8() ? FERRY_E4M3FN : dtype; }
  // How many of the 16-bit words that hold A and B these elements take.
  int64_t words(int64_t elements) const { return has_fp8() ? elements / 2 : elements; }
  bool fetches_rows() const { return moves_a() && info().a_split == FERRY_DIMENSION_M; }

  // Rank 0 multiplies own_m() x own_k() by own_k() x own_n().
  int64_t own_m() const { return blocks(0).product.rows; }
  int64_t own_n() const { return blocks(0).product.columns; }
  int64_t own_k() const { return blocks(0).product_k; }

  // The part of that product which a rank gets, or of A which it gives. Where every rank gets the
  // whole sum, it is the part that the rank sums in the first of two stages.
  ferry_block part(int rank) const {
    return sums() ? Case(label, ranks, m, n, k, FERRY_GEMM_RS).shared(rank) : shared(rank);
  }

  // Rank 0's block of the matrix that moves. Its width is the leading dimension on every rank.
  ferry_block moving() const { return moves_a() ? blocks(0).a : blocks(0).c; }

  std::string label;
  Precision precision = Precision::k16Bits;
};

std::vector<Case> in_precision(std::vector<Case> cases, Precision precision);

std::vector<Case> link_cases();  // some for each operation

// Layers of published models, in turn for 8, 4 and 2 ranks. M takes its turn in each of `octaves`
// from `least_m` up, and is random within it. A seed gives the same cases on every platform.
struct Draw {
  uint32_t seed;
  int count;
  int64_t least_m;
  int octaves;
};
std::vector<Case> drawn_cases(ferry_gemm_operation operation, const Draw& draw);

// One rank's shares of six layers, at M from 1 to 8192, for a world of one rank.
std::vector<Case> lone_cases();
// Rank 0's whole product of each of these AG-GEMMs and GEMM-RSs, for a world of one rank.
std::vector<Case> own_products(const std::vector<Case>& cases);

}  // namespace ferry::bench
