// One tile's sums, and the loops along K that add to them.
//
// Every thread of the workgroup makes the same calls. On entry to add() no wave may still need what
// is in LDS, and on return none does.
#pragma once

#include <type_traits>

#include "kernels/rocm/gemm/stager.hpp"

namespace ferry::rocm {

// Runs product(0 .. Products - 1) with move(0 .. Moves - 1) spread between them, so that the matrix
// core stays busy while a wave issues its memory instructions. The last quarter has no move, which
// lets the moves finish before anything waits for them.
template <int Products, int Moves, typename Product, typename Move>
FERRY_DEVICE void interleave(Product product, Move move) {
  constexpr int kSpread = Products * 3 / 4;
#pragma unroll
  for (int i = 0; i < Products; ++i) {
    product(i);
#pragma unroll
    for (int j = 0; j < ceil_div(Moves, kSpread); ++j) {
      const int m = ceil_div(i * Moves, kSpread) + j;
      if (m < lesser(Moves, ceil_div((i + 1) * Moves, kSpread))) move(m);
    }
    pin_schedule();
  }
}

enum class Loads { kWide, kNarrow };

template <typename Shape, typename Variant>
class TileProduct {
 public:
  static constexpr int kBytes = element_bytes(Variant::kInput), kStepK = kLineBytes / kBytes;
  static_assert(kBytes == 2, "AlongN and load_elements() move such elements");
  static_assert(kSliceAlignment % kStepK == 0);
  // A second stage saves one of the two barriers in a step. Only gfx950 has room for a large one.
  static constexpr int kStages = 2 * Shape::kStageBytes <= kLdsBytes ? 2 : 1;
  static constexpr int kSharedBytes = kStages * Shape::kStageBytes;
  using WaveSums = Sums[Shape::kFragmentsA][Shape::kFragmentsB];

  using StagerA = Stager<AlongK<Shape::kRows, false, kBytes>>;
  using StagerB =
      Stager<std::conditional_t<Variant::kLayout == FERRY_LAYOUT_NK,
                                AlongK<Shape::kColumns, true, kBytes>, AlongN<Shape::kColumns>>>;

  FERRY_DEVICE explicit TileProduct(char* lds) : lds_(lds) {}

  // Adds a stretch of `depth` terms, at least one, and loads no others. Terms are added in the same
  // order however K is cut into stretches at multiples of kStepK.
  template <Loads Width>
  FERRY_DEVICE void add(const Operand& a, const Operand& b, int32_t depth) {
    if constexpr (Width == Loads::kWide) {
      add_pipelined(a, b, depth);
    } else {
      add_narrow(a, b, depth);
    }
  }

  FERRY_DEVICE WaveSums& sums() { return sums_; }

 private:
  static constexpr int kReads = Shape::kFragmentsA + Shape::kFragmentsB;
  static constexpr int kProducts = Shape::kFragmentsA * Shape::kFragmentsB;

  // A wave's operands for half a step.
  class Fragments {
   public:
    FERRY_DEVICE Fragments(int thread, int half)
        : base_a_(fragment_base(Shape::wave_row(thread), thread)),
          base_b_(fragment_base(Shape::wave_column(thread), thread)),
          half_(half) {}

    // Reads come in the order in which multiply() needs them.
    FERRY_DEVICE void read(const char* stage, int i) {
      const int offset = i < Shape::kFragmentsB
                             ? Shape::kPanelB + fragment_offset(base_b_, i, half_)
                             : fragment_offset(base_a_, i - Shape::kFragmentsB, half_);
      pieces_[i] = *reinterpret_cast<const Piece*>(stage + offset);
    }

    FERRY_DEVICE void read_all(const char* stage) {
#pragma unroll
      for (int i = 0; i < kReads; ++i) read(stage, i);
    }

    FERRY_DEVICE void multiply(WaveSums& sums, int i) const {
      const int a = i / Shape::kFragmentsB;
      const int b = i % Shape::kFragmentsB;
      sums[a][b] =
          multiply_add<Variant::kInput>(pieces_[Shape::kFragmentsB + a], pieces_[b], sums[a][b]);
    }

   private:
    int base_a_, base_b_, half_;
    Piece pieces_[kReads];
  };

  // The main loop. While step s is multiplied, step s + 1 goes from registers to LDS and step s + 2
  // from memory to registers. Steps past `depth` load nothing, so the loop needs no branch inside.
  FERRY_DEVICE void add_pipelined(const Operand& rows, const Operand& columns, int32_t depth) {
    const int thread = fresh_thread_index();
    StagerA a(rows, thread);
    StagerB b(columns, thread);
    Fragments front(thread, 0);
    Fragments back(thread, 1);
    int64_t k = 0;
    int32_t remaining = depth;
    const auto aim = [&](int steps_ahead) {
      a.aim(k + steps_ahead * kStepK, remaining - steps_ahead * kStepK);
      b.aim(k + steps_ahead * kStepK, remaining - steps_ahead * kStepK);
    };

    aim(0);
    a.load_all();
    b.load_all();
    aim(1);
    pin_schedule();
#pragma unroll
    for (int i = 0; i < kMoves; ++i) {
      move(a, b, lds_, i);
      pin_schedule();  // the loop's waits are exact only if loads are in flight in its own order
    }
    sync_workgroup();
    front.read_all(lds_);

    int stage = 0;
#pragma nounroll
    do {
      aim(2);
      interleave<kProducts / 2, kReads>([&](int i) { front.multiply(sums_, i); },
                                        [&](int i) { back.read(lds_ + stage, i); });
      if constexpr (kStages == 1) {
        sync_workgroup();
      } else {
        stage ^= Shape::kStageBytes;
      }
      interleave<kProducts, kMoves>(
          [&](int i) {
            if (i < kProducts / 2) {
              front.multiply(sums_, i + kProducts / 2);
            } else {
              back.multiply(sums_, i - kProducts / 2);
            }
          },
          [&](int i) { move(a, b, lds_ + stage, i); });
      sync_workgroup();
      interleave<kProducts / 2, kReads>([&](int i) { back.multiply(sums_, i + kProducts / 2); },
                                        [&](int i) { front.read(lds_ + stage, i); });
      pin_sums();
      k += kStepK;
      remaining -= kStepK;
    } while (remaining > 0);
  }

  static constexpr int kMoves = StagerA::kMoves + StagerB::kMoves;
  FERRY_DEVICE static void move(StagerA& a, StagerB& b, char* stage, int i) {
    if (i < StagerA::kMoves) {
      a.move(stage, i);
    } else {
      b.move(stage + Shape::kPanelB, i - StagerA::kMoves);
    }
  }

  // For operands that cannot be loaded in pieces.
  FERRY_DEVICE void add_narrow(const Operand& rows, const Operand& columns, int32_t depth) {
#pragma nounroll
    for (int64_t k = 0; k < depth; k += kStepK) {
      const int thread = fresh_thread_index();
      StagerA a(rows, thread);
      a.load_all_narrow(k, depth - k);
      a.store_all(lds_);
      StagerB b(columns, thread);
      b.load_all_narrow(k, depth - k);
      b.store_all(lds_ + Shape::kPanelB);
      sync_workgroup();
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        Fragments fragments(thread, half);
        fragments.read_all(lds_);
#pragma unroll
        for (int i = 0; i < kProducts; ++i) fragments.multiply(sums_, i);
      }
      pin_sums();
      sync_workgroup();
    }
  }

  FERRY_DEVICE void pin_sums() {
#pragma unroll
    for (int i = 0; i < kProducts; ++i) {
      pin_to_accumulators(sums_[i / Shape::kFragmentsB][i % Shape::kFragmentsB]);
    }
  }

  char* lds_;
  WaveSums sums_ = {};
};

}  // namespace ferry::rocm
