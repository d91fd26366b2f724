// Adds a stretch along K to a tile's sums: by the main loop of the tile's size, or else by one loop
// that suits any tile and any operands. Both add terms in the same order, however K is cut into
// stretches at multiples of kStepK, and load none outside the stretch.
//
// Every thread of the workgroup makes the same calls. On entry no wave may still use LDS, and on
// return none does.
#pragma once

#include <utility>

#include "kernels/rocm/gemm/direct_loop.hpp"
#include "kernels/rocm/gemm/estimates.hpp"
#include "kernels/rocm/gemm/staged_loop.hpp"

namespace ferry::rocm {

static_assert(kSliceAlignment % kStepK == 0);

// Whole steps, at least one, of operands whose pieces are aligned.
template <typename Variant>
FERRY_DEVICE void add_steps(WaveSums& sums, const TileSize& size, const Operand& a,
                            const Operand& b, int32_t steps, char* lds) {
  static_assert(element_bytes(Variant::kInput) == 2);
  const int32_t key = size.rows * kLongestSide + size.columns;
  const auto try_tile = [&]<size_t Index>() __attribute__((always_inline)) {
    constexpr TileSize kSize = kTiles[Index];
    if constexpr (kSize.suits(kGemmThreads) && (!Variant::kSwiglu || kSize.has_swiglu())) {
      // As a switch, the loops would have their sums in different registers.
      if (scalar(key) == kSize.rows * kLongestSide + kSize.columns) {
        if constexpr (kGemmThreads == kDirectThreads) {
          add_direct<Variant, kSize.rows, kSize.columns>(sums, a, b, steps, lds);
        } else {
          add_staged<Variant, kSize.rows, kSize.columns>(sums, a, b, steps, lds);
        }
        drain_stores();  // and the loads and reads ahead, which nothing uses
        sync_workgroup();
      }
      pin_sums<kSize.rows, kSize.columns>(sums);
    }
  };
  [&]<size_t... Indices>(std::index_sequence<Indices...>) __attribute__((always_inline)) {
    (try_tile.template operator()<Indices>(), ...);
  }
  (std::make_index_sequence<std::size(kTiles)>());
}

// Fills a panel with the step from term `k` on, an element at a time, and zeros past `depth`.
template <bool IsB, bool Transposes, int Products = 1>
FERRY_DEVICE void fill_panel(char* panel, const Operand& operand, int64_t k, int32_t depth) {
  constexpr int kLoadLines = kGemmThreads / 8, kAtOnce = 128 / kLoadLines;
  const int thread = fresh_thread_index();
  const int own = Transposes ? thread % kLoadLines : thread / 8;
  const int first = (Transposes ? thread / kLoadLines : thread % 8) * kPiece;
#pragma nounroll
  for (int top = 0; top < Products * operand.extent; top += kAtOnce * kLoadLines) {
    Piece pieces[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const ConstMatrixView& view = operand.of(product_of(i * kLoadLines, Products));
      const int outer =
          lesser(column_in_product(top + own + i * kLoadLines, Products), operand.extent - 1);
      pieces[i] = load_elements(Transposes ? view.at(k, outer) : view.at(outer, k), first,
                                static_cast<int32_t>(depth - k), Transposes ? view.ld : 1);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int outer = top + own + i * kLoadLines;
      *reinterpret_cast<Piece*>(
          panel + panel_offset(IsB ? line_of_column(outer) : outer, 2 * first)) = pieces[i];
    }
  }
}

// For operands that cannot be loaded in pieces, and for a last step that is not whole.
template <typename Variant>
FERRY_DEVICE void add_terms(WaveSums& sums, const TileSize& size, const Operand& a,
                            const Operand& b, int32_t depth, char* lds) {
  char* const panel_b = lds + kLongestSide * kLineBytes;
#pragma nounroll
  for (int64_t k = 0; k < depth; k += kStepK) {
    pin_sums(sums);
    fill_panel<false, false>(lds, a, k, depth);
    fill_panel<true, Variant::kLayout == FERRY_LAYOUT_KN, Variant::kProducts>(panel_b, b, k, depth);
    sync_workgroup();
#pragma nounroll
    for (int half = 0; half < 2; ++half) {
      pin_sums(sums);
      const int thread = fresh_thread_index();
      Piece rows[kMostFragmentsA];
      unrolled<kMostFragmentsA>(
          [&](int i) { rows[i] = read_piece(lds + offset_in_a(thread, kGemmThreads, i, half)); });
      unrolled<kMostFragmentsB>([&](int j) {
        if (j / 2 / Variant::kProducts * kBlockColumns < scalar(b.extent)) {
          const Piece columns =
              read_piece(panel_b + offset_in_b(thread, j, is_unpaired(j, size.columns), half));
          unrolled<kMostFragmentsA * kMfmasPerPiece>([&](int i) {
            Sums& sum = sums[i % kMostFragmentsA][j];
            sum = multiply_add<Variant::kInput>(rows[i % kMostFragmentsA], columns, sum,
                                                i / kMostFragmentsA);
          });
        }
        unrolled<kMostFragmentsA>([&](int i) { pin_to_accumulators(sums[i][j]); });
      });
    }
    sync_workgroup();
  }
}

}  // namespace ferry::rocm
