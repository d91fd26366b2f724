// A wave's sums, and the fragments that it reads from LDS and multiplies into them.
#pragma once

#include <array>
#include <bit>
#include <utility>

#include "kernels/common/matrix_view.hpp"
#include "kernels/rocm/gemm/variants.hpp"

namespace ferry::rocm {

inline constexpr int kBandRows = band_rows(kGemmThreads);

// Of a kernel's largest tile, by fragments of A and of B. A smaller one uses the first of each
// side, so all but the main loop is compiled once for all tiles.
template <int A, int B>
using WaveSums = Sums[A][B];
template <typename Variant>
inline constexpr TileSize kLargestOf = largest_tile(kGemmThreads, kTermsOf<Variant>);
template <typename Variant>
using SumsOf =
    WaveSums<kLargestOf<Variant>.rows / kBandRows, kLargestOf<Variant>.columns / kBandColumns>;

// Sums that leave the vector registers no room are in the accumulators.
template <int A, int B>
FERRY_DEVICE void pin_sum(WaveSums<A, B>& sums, int a, int b) {
  if constexpr (A * B * 4 > 128) {
    pin_to_accumulators(sums[a][b]);
  } else {
    pin_vector(sums[a][b]);
  }
}

// Call this wherever two paths meet on which the sums differ, the head of a loop included. Clang
// keeps a merged value in the accumulators only if nothing else comes first.
template <int Rows = kLongestSide, int Columns = kLongestSide, int A, int B>
FERRY_DEVICE void pin_sums(WaveSums<A, B>& sums) {
  constexpr int kWide = lesser(Columns / kBandColumns, B);
  unrolled<lesser(Rows / kBandRows, A) * kWide>(
      [&](int i) { pin_sum(sums, i / kWide, i % kWide); });
}

template <int A, int B>
FERRY_DEVICE void clear(WaveSums<A, B>& sums) {
  Sums zeros = {};
  pin_vector(zeros);  // or the compiler keeps them in accumulators of their own
  unrolled<A * B>([&](int i) { sums[i / B][i % B] = zeros; });
  pin_sums(sums);
}

// A main loop, whose step() adds kLineBytes to `ahead`.
template <int Rows, int Columns>
FERRY_DEVICE void repeat_steps(auto& sums, const uint32_t& ahead, uint32_t end, auto step) {
#pragma nounroll
  do {
    [[clang::always_inline]] step();
    pin_sums<Rows, Columns>(sums);
  } while (ahead < end);
}

// One tile's part of A or B, for one stretch along K.
struct Operand {
  ConstMatrixView view;  // from the tile's first row of A or column of B, and the first term, on
  int32_t extent;        // how many rows of A or columns of B the tile may read
  ConstMatrixView second = {};  // likewise, the B of the epilogue's second product

  FERRY_DEVICE const ConstMatrixView& of(int product) const { return product == 0 ? view : second; }
};

// The loads of a thread's share in an operand's panels. `Map` is one of layout.hpp's. What lies
// outside the extent is never loaded, and what stands in for it reaches only sums that nobody
// stores.
template <typename Map, int Products = 1>
struct PanelLoads {
  FERRY_DEVICE PanelLoads(const Operand& operand, int thread) {
    unrolled<Products>([&](int p) {
      pitches[p] = uniform(static_cast<uint32_t>(operand.of(p).pitch()));
      windows[p] =
          window_of(operand.of(p).data, Map::kTransposes ? kOutside : operand.extent * pitches[p]);
    });
    unrolled<Map::kLoads>([&](int i) {
      const int outer = column_in_product(Map::outer(thread, i), Products), k = Map::k(thread, i);
      const uint32_t pitch = pitches[product(i)];
      const uint32_t transposed = outer < operand.extent ? k * pitch + outer * 2 : kOutside;
      offsets[i] = Map::kTransposes ? transposed : outer * pitch + k * 2;
    });
  }

  FERRY_DEVICE static int product(int load) { return product_of(Map::outer(0, load), Products); }
  FERRY_DEVICE Window window(int load) const { return windows[product(load)]; }

  // Of the step that lies this far into a row of A.
  FERRY_DEVICE uint32_t scalar_offset(uint32_t bytes) const {
    return Map::kTransposes ? bytes * (pitches[0] / 2) : bytes;
  }

  uint32_t pitches[Products];
  Window windows[Products];
  uint32_t offsets[Map::kLoads];
};

// A wave's operands for half a step. Each main loop reads them in the order in which they are
// needed: all of A's, and then B's, whose panel follows in the stage.
template <ferry_dtype Type, int Rows, int Columns>
struct Fragments {
  static constexpr int kA = Rows / kBandRows, kB = Columns / kBandColumns;
  static constexpr int kMfmas = kA * kB * kMfmasPerPiece;
  static constexpr int kPanelB = Rows * kLineBytes;

  FERRY_DEVICE void multiply(auto& sums, int i) const {
    const int row = i % kA, part = i / kA % kMfmasPerPiece, column = i / kA / kMfmasPerPiece;
    sums[row][column] = multiply_add<Type>(a[row], b[column], sums[row][column], part);
  }

  Piece a[kA], b[kB];
};

// A step starts with its front in registers, and reads its back meanwhile.
enum class Side { kFront, kBack };

// What one read from LDS brings.
struct Slot {
  bool is_b;
  int fragment, half;
};

FERRY_DEVICE Piece read_piece(const char* address) {
  return *reinterpret_cast<const Piece*>(address);
}

// The order of `Mfmas` MFMAs, i, and of `Moves` moves between them, ~i. A wave can issue `Room`
// instructions in the time of an MFMA. A move is one, or three if it has a bit in `Long`. If there
// is room, the last quarter has no move, which lets them finish before anything waits for them.
template <int Mfmas, int Moves, uint64_t Long, int Room>
inline constexpr auto kInterleaved = [] {
  static_assert(Moves <= 64);
  constexpr int kLong = 3, kAll = Moves + (kLong - 1) * std::popcount(Long);
  constexpr int kSpread = greater(ceil_div(Mfmas * 3, 4), lesser(ceil_div(kAll, Room), Mfmas));
  std::array<int, Mfmas + Moves> order{};
  for (int move = 0; move < Moves; ++move) order[move] = ~move;  // in case there is no MFMA
  for (int i = 0, move = 0, issued = 0; i < Mfmas; ++i) {
    order[i + move] = i;
    const int full = issued + greater(Room, ceil_div(kAll, Mfmas));
    for (; move < Moves; ++move) {
      const int after = issued + ((Long >> move & 1) != 0 ? kLong : 1);
      if (i + 1 < Mfmas && (issued * kSpread >= (i + 1) * kAll || after > full)) break;
      order[i + 1 + move] = ~move;
      issued = after;
    }
  }
  return order;
}();

template <const auto& Order, typename Mfma, typename Move, size_t... I>
FERRY_DEVICE void run_in_order(Mfma mfma, Move move, std::index_sequence<I...>) {
  [[clang::always_inline]] ((std::bool_constant<(Order[I] >= 0)>::value
                                 ? mfma(std::integral_constant<int, Order[I]>::value)
                                 : move(std::integral_constant<int, ~Order[I]>::value),
                             pin_schedule()),
                            ...);
}

// Keeps the matrix core busy while a wave issues its memory instructions. A loop to unroll would
// take the compiler several times as long.
template <int Mfmas, int Moves, uint64_t Long = 0, int Room = kRoomBesidePiece, typename Mfma,
          typename Move>
FERRY_DEVICE void interleave(Mfma mfma, Move move) {
  run_in_order<kInterleaved<Mfmas, Moves, Long, Room>>(mfma, move,
                                                       std::make_index_sequence<Mfmas + Moves>());
}

}  // namespace ferry::rocm
