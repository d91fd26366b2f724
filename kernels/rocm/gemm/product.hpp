// Adds a stretch along K to a tile's sums: by the main loop of the tile's size, or else by one loop
// that suits any tile and any operands. Both add terms in the same order, however K is cut into
// stretches at whole steps, and load none outside the stretch.
//
// Every thread of the workgroup makes the same calls. On entry no wave may still use LDS, and on
// return none does.
#pragma once

#include <utility>

#include "kernels/rocm/gemm/direct_loop.hpp"
#include "kernels/rocm/gemm/scaling.hpp"
#include "kernels/rocm/gemm/staged_loop.hpp"

namespace ferry::rocm {

static_assert(kSliceAlignment % kStepK == 0 && kScaleBlock == step_terms(1));

struct Stretch {
  Operand a, b;
  StretchScales scales;  // for Terms::kScaledFp8
};

// Calls body(types) with the call's Fp8Types, or with nothing of use for 16 bits.
template <typename Variant, typename Body>
FERRY_DEVICE void with_types(SumsOf<Variant>& sums, const GemmArgs& args, Body body) {
  if constexpr (kTermsOf<Variant> == Terms::k16Bits) {
    [[clang::always_inline]] body(nullptr);
  } else {
    for_each_pair_of_types(args, [&](auto types, bool is_asked) {
      if (is_asked) [[clang::always_inline]]
        body(types);
      pin_sums(sums);
    });
  }
}

template <typename Variant, typename Types, int Rows, int Columns>
FERRY_DEVICE void run_main_loop(SumsOf<Variant>& sums, const Stretch& stretch, int32_t steps,
                                char* lds) {
  constexpr Terms kTerms = kTermsOf<Variant>;
  constexpr bool kDirect = kGemmThreads == kDirectThreads;
  const auto add = [&](auto&&... fragments) __attribute__((always_inline)) {
    if constexpr (kDirect) {
      add_direct<Variant, Rows, Columns>(sums, fragments..., stretch.a, stretch.b, steps, lds);
    } else {
      add_staged<Variant, Rows, Columns>(sums, fragments..., stretch.a, stretch.b, steps, lds);
    }
  };
  if constexpr (kTerms == Terms::kScaledFp8) {
    add(ScaledQuadrants<Types, Rows, Columns, Variant::kProducts>(stretch.scales, steps, lds));
  } else if constexpr (!kDirect) {
    Halves<Variant::kInput, Rows, Columns> halves;
    add(halves);
  } else if constexpr (kTerms == Terms::kFp8) {
    Quadrants<Types, Rows, Columns> quadrants;
    add(quadrants);
  } else {
    add();
  }
  drain_stores();  // and the loads and reads ahead, which nothing uses
  sync_workgroup();
}

// Whole steps, at least one, of operands whose pieces are aligned.
template <typename Variant>
FERRY_DEVICE void add_steps(SumsOf<Variant>& sums, const GemmArgs& args, const Stretch& stretch,
                            int32_t steps, char* lds) {
  const int32_t key = args.schedule.tile_m * kLongestSide + args.schedule.tile_n;
  with_types<Variant>(
      sums, args, [&]<typename Types>(Types) __attribute__((always_inline)) {
        const auto try_tile = [&]<size_t Index>() __attribute__((always_inline)) {
          constexpr TileSize kSize = kTiles[Index];
          if constexpr (has_loop(kSize, kGemmThreads, kTermsOf<Variant>, Variant::kSwiglu)) {
            // As a switch, the loops would have their sums in different registers.
            if (scalar(key) == kSize.rows * kLongestSide + kSize.columns) {
              run_main_loop<Variant, Types, kSize.rows, kSize.columns>(sums, stretch, steps, lds);
            }
            pin_sums<kSize.rows, kSize.columns>(sums);
          }
        };
        [&]<size_t... Indices>(std::index_sequence<Indices...>) __attribute__((always_inline)) {
          (try_tile.template operator()<Indices>(), ...);
        }
        (std::make_index_sequence<std::size(kTiles)>());
      });
}

// Fills a panel with the step from term `k` on, an element at a time, and zeros past `depth`.
template <int Bytes, bool IsB, bool Transposes, int Products = 1>
FERRY_DEVICE void fill_panel(char* panel, const Operand& operand, int64_t k, int32_t depth) {
  constexpr int kLoadLines = kGemmThreads / 8, kAtOnce = 128 / kLoadLines;
  const int thread = fresh_thread_index();
  const int own = Transposes ? thread % kLoadLines : thread / 8;
  const int first = (Transposes ? thread / kLoadLines : thread % 8) * kPieceBytes / Bytes;
#pragma nounroll
  for (int top = 0; top < Products * operand.extent; top += kAtOnce * kLoadLines) {
    Piece pieces[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const ConstMatrixView& view = operand.of(product_of(i * kLoadLines, Products));
      const int outer =
          lesser(column_in_product(top + own + i * kLoadLines, Products), operand.extent - 1);
      pieces[i] = load_elements<Bytes>(Transposes ? view.at(k, outer) : view.at(outer, k), first,
                                       static_cast<int32_t>(depth - k), Transposes ? view.ld : 1);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int outer = top + own + i * kLoadLines;
      *reinterpret_cast<Piece*>(
          panel + panel_offset(IsB ? line_of_column(outer) : outer, Bytes * first)) = pieces[i];
    }
  }
}

inline constexpr int kSlowPanelB = kLongestSide * kLineBytes;

// Calls multiply(j, unpaired) for each fragment of B that the tile has.
template <typename Variant, int A, int B>
FERRY_DEVICE void for_each_column(WaveSums<A, B>& sums, const GemmArgs& args, const Operand& b,
                                  auto multiply) {
  unrolled<B>([&](int j) {
    if (j / 2 / Variant::kProducts * kBlockColumns < scalar(b.extent)) {
      [[clang::always_inline]] multiply(j, is_unpaired(j, args.schedule.tile_n));
    }
    unrolled<A>([&](int i) { pin_sum(sums, i, j); });
  });
}

// Of 16 bits.
template <typename Variant, int A, int B>
FERRY_DEVICE void multiply_halves(WaveSums<A, B>& sums, const GemmArgs& args, const Operand& b,
                                  const char* lds) {
#pragma nounroll
  for (int half = 0; half < 2; ++half) {
    pin_sums(sums);
    const int thread = fresh_thread_index();
    Piece rows[A];
    unrolled<A>(
        [&](int i) { rows[i] = read_piece(lds + offset_in_a(thread, kGemmThreads, i, half)); });
    for_each_column<Variant>(sums, args, b, [&](int j, bool unpaired) {
      const Piece columns = read_piece(lds + kSlowPanelB + offset_in_b(thread, j, unpaired, half));
      unrolled<A * kMfmasPerPiece>([&](int i) {
        Sums& sum = sums[i % A][j];
        sum = multiply_add<Variant::kInput>(rows[i % A], columns, sum, i / A);
      });
    });
  }
}

// Of FP8, for this step of the stretch.
template <typename Variant, typename Types, int A, int B>
FERRY_DEVICE void multiply_step(WaveSums<A, B>& sums, const GemmArgs& args, const Stretch& stretch,
                                int32_t step, const char* lds) {
  constexpr bool kScales = kTermsOf<Variant> == Terms::kScaledFp8;
  const int thread = fresh_thread_index();
  Line rows[A];
  float of_a[A], of_b[kMostGroups];
  unrolled<A>([&](int i) {
    rows[i].lo = read_piece(lds + offset_in_a(thread, kGemmThreads, i, 0));
    rows[i].hi = read_piece(lds + offset_in_a(thread, kGemmThreads, i, 1));
    if (kScales) of_a[i] = *stretch.scales.of_a(thread, i, step);
    if (kScales && i < kMostGroups) of_b[i] = *stretch.scales.of_b(i, step);
  });
  for_each_column<Variant>(sums, args, stretch.b, [&](int j, bool unpaired) {
    Line columns;
    columns.lo = read_piece(lds + kSlowPanelB + offset_in_b(thread, j, unpaired, 0));
    columns.hi = read_piece(lds + kSlowPanelB + offset_in_b(thread, j, unpaired, 1));
    unrolled<A>([&](int i) {
      Sums product = kScales ? Sums{} : sums[i][j];
      unrolled<kMfmasPerLine>([&](int part) {
        product = multiply_lines<Types::kA, Types::kB>(rows[i], columns, product, part);
      });
      if constexpr (kScales) {
        const float factor = of_a[i] * of_b[group_of(j, Variant::kProducts)];
        unrolled<4>([&](int e) { product[e] = add_scaled(sums[i][j][e], product[e], factor); });
      }
      sums[i][j] = product;
    });
  });
}

// For operands that cannot be loaded in pieces, and for a step that is not whole.
template <typename Variant>
FERRY_DEVICE void add_terms(SumsOf<Variant>& sums, const GemmArgs& args, const Stretch& stretch,
                            int32_t depth, char* lds) {
  constexpr int kBytes = element_bytes(Variant::kInput);
#pragma nounroll
  for (int64_t k = 0; k < depth; k += kStepOf<Variant>) {
    pin_sums(sums);
    fill_panel<kBytes, false, false>(lds, stretch.a, k, depth);
    fill_panel<kBytes, true, Variant::kLayout == FERRY_LAYOUT_KN, Variant::kProducts>(
        lds + kSlowPanelB, stretch.b, k, depth);
    sync_workgroup();
    with_types<Variant>(
        sums, args, [&]<typename Types>(Types) __attribute__((always_inline)) {
          if constexpr (kTermsOf<Variant> == Terms::k16Bits) {
            multiply_halves<Variant>(sums, args, stretch.b, lds);
          } else {
            multiply_step<Variant, Types>(sums, args, stretch, k / kScaleBlock, lds);
          }
        });
    sync_workgroup();
  }
}

}  // namespace ferry::rocm
