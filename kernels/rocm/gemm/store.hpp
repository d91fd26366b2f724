// Puts a tile's sums through the epilogue, rounds them once, and stores them wherever the tile
// goes.
#pragma once

#include "kernels/common/gemm_peers.hpp"
#include "kernels/rocm/gemm/fragments.hpp"

namespace ferry::rocm {

// Stores the first `count` elements. Only a whole or half piece that is aligned is written through:
// single elements are left for the cache to gather.
FERRY_DEVICE void store_elements(void* address, Piece piece, int count) {
  const auto low_bits = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address));
  if (count == kPiece && low_bits % kPieceBytes == 0) return store_through(address, piece);
  if (count == kPiece / 2 && low_bits % (kPieceBytes / 2) == 0) {
    return store_through(address, Vector<uint32_t, 2>(piece.lo));
  }
#pragma nounroll
  for (int i = 0; i < count; ++i) static_cast<uint16_t*>(address)[i] = piece[i / 2] >> i % 2 * 16;
}

// Whether store_tile() is sure to leave nothing in the L2 cache.
FERRY_DEVICE bool is_written_through(const GemmArgs& args) {
  return kFinishingPublishes && args.reach != Reach::kWritesAll &&
         args.reach != Reach::kWritesOwner && args.c(0).has_whole_vectors(args.schedule.n);
}

// Calls body(type), with C's type as a constant.
template <typename Variant, typename Body>
FERRY_DEVICE auto with_type_of_c(const GemmArgs& args, Body body) {
  using Bf16 = std::integral_constant<ferry_dtype, FERRY_BF16>;
  using F16 = std::integral_constant<ferry_dtype, FERRY_F16>;
  if constexpr (kTermsOf<Variant> == Terms::k16Bits) {
    [[clang::always_inline]] return body(std::integral_constant<ferry_dtype, Variant::kOutput>());
  } else {
    [[clang::always_inline]] return args.c_dtype == FERRY_BF16 ? body(Bf16()) : body(F16());
  }
}

using PieceOfSums = Vector<float, kPiece>;

// The scales that the main loop has left to the epilogue. The tile's last row and column stand in
// for those past them.
template <typename Variant, int A>
class LateScales {
  static constexpr bool kTakesA = kTermsOf<Variant> == Terms::kFp8;
  static constexpr bool kTakesB = kTermsOf<Variant> != Terms::k16Bits;

 public:
  FERRY_DEVICE LateScales(const GemmArgs& args, const Tile& tile, int thread)
      : args_(args), tile_(tile) {
    unrolled<kTakesA ? A : 0>([&](int a) {
      of_a_[a] =
          *args.a_scales.at(tile.row + lesser(first_row(thread) + a * kBandRows, tile.rows - 1));
    });
  }

  // For the piece of C from this column of the tile on.
  FERRY_DEVICE void turn_to(int column) {
    unrolled<kTakesB ? Variant::kProducts : 0>([&](int product) {
      of_b_[product] = 1;
      if (!kTakesA && args_.b_span != ScaleSpan::kWholeRow) return;
      const PairColumn at =
          locate_b<typename Variant::Epilogue>(args_.schedule, tile_.column, product);
      const int last = tile_.columns / Variant::kProducts - 1;
      unrolled<kPiece>([&](int i) {
        of_b_[product][i] = *args_.b_scales[at.pair].at(at.column + lesser(column + i, last));
      });
    });
  }

  FERRY_DEVICE PieceOfSums apply(Sums low, Sums high, int a, int product) const {
    PieceOfSums piece = __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
    if constexpr (kTakesA) piece *= of_a_[a];
    if constexpr (kTakesB) piece *= of_b_[product];
    return piece;
  }

 private:
  const GemmArgs& args_;
  const Tile& tile_;
  float of_a_[A];
  PieceOfSums of_b_[Variant::kProducts];
};

// line_of_column() has left each lane whole pieces of C, so nothing goes through LDS.
template <typename Variant, int A, int B>
FERRY_DEVICE void store_tile(const GemmArgs& args, const Tile& tile, int target,
                             WaveSums<A, B>& sums) {
  constexpr ferry_dtype kType = FERRY_BF16;  // as good as f16, for finding elements
  const typename Variant::Epilogue epilogue(args);
  const int thread = fresh_thread_index();
  const int top = first_row(thread);
  constexpr int kProducts = Variant::kProducts;
  const MatrixView c =
      view_of_c(args, kType, target, tile.row, tile.column / kProducts).from(top, 0);
  const int rows = must_not_store(args) ? 0 : tile.rows;
  LateScales<Variant, A> scales(args, tile, thread);

  unrolled<B / 2 / kProducts>([&](int block) {
    const int b = 2 * kProducts * block;
    const bool unpaired = kProducts == 1 && is_unpaired(b, args.schedule.tile_n);
    const int column = block * kBlockColumns + first_column(thread, unpaired);
    const int count = lesser(unpaired ? kPiece / 2 : kPiece, tile.columns / kProducts - column);
    scales.turn_to(column);
    PieceOfSums terms = {};
    if constexpr (kProducts == 1) {
      if (const void* row = epilogue.column_terms(kType, tile.column); row != nullptr) {
        const Piece piece = load_elements(row, column, tile.columns);
        with_type_of_c<Variant>(args, [&](auto type) {
          unrolled<kPiece>(
              [&](int i) { terms[i] = widen<type.value>(piece[i / 2] >> i % 2 * 16); });
        });
      }
    }
    unrolled<A>([&](int a) {
      unrolled<2 * kProducts>([&](int j) { pin_sum(sums, a, b + j); });
      if (top + a * kBandRows >= rows || count <= 0) return;
      PieceOfSums values = scales.apply(sums[a][b], sums[a][b + 1], a, 0);
      if constexpr (kProducts == 1) {
        values = epilogue(values, terms);
      } else {
        const PieceOfSums second = scales.apply(sums[a][b + 2], sums[a][b + 3], a, 1);
        unrolled<kPiece>([&](int i) { values[i] = epilogue(values[i], second[i]); });
      }
      const Piece piece = with_type_of_c<Variant>(args, [&](auto type) {
        const auto pair = [&](int i) __attribute__((always_inline)) {
          return narrow_pair<type.value>(values[2 * i], values[2 * i + 1]);
        };
        return Piece{pair(0), pair(1), pair(2), pair(3)};
      });
      store_elements(c.at(a * kBandRows, column), piece, count);
    });
  });
}

}  // namespace ferry::rocm
