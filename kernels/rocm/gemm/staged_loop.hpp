// The main loop of gfx90a and gfx942: one wave on each SIMD, and panels that go from memory through
// registers to LDS. Their loads straight to LDS take only 4 bytes a lane.
#pragma once

#include <type_traits>

#include "kernels/rocm/gemm/fragments.hpp"

namespace ferry::rocm {

// Carries one operand's panels. `Map` is AlongK or AlongN. A step is named by how many bytes into a
// row of A it lies.
template <typename Map, int Products = 1>
class Stager {
 public:
  FERRY_DEVICE Stager(const Operand& operand, int thread)
      : loads_(operand, thread), thread_(thread) {}

  FERRY_DEVICE void load_all(uint32_t step) {
    unrolled<Map::kLoads>([&](int i) { load(step, i); });
  }

  // Stores what it holds, and loads `step`, as moves that can go between MFMAs. A register is
  // loaded again as soon as it has been stored, so that the load has a whole step in which to
  // arrive.
  static constexpr int kWords = Map::kStoreBytes / 4;
  static constexpr int kMovesToStore = Map::kTransposes ? kWords + 1 : 1;
  static constexpr int kStoring = Map::kStores * kMovesToStore, kMoves = kStoring + Map::kLoads;
  FERRY_DEVICE void move(char* panel, uint32_t step, int i) {
    const int column = i / kMovesToStore, word = i % kMovesToStore;
    if constexpr (!Map::kTransposes) {
      i % 2 == 0 ? store(panel, i / 2, pieces_[i / 2]) : load(step, i / 2);
    } else if (i >= kStoring) {
      load(step, i - kStoring);
    } else if (word < kWords) {
      column_[word] =
          pair_of(pieces_[2 * word][column / 2], pieces_[2 * word + 1][column / 2], column % 2);
    } else {
      store(panel, column, column_);
    }
  }

 private:
  using Stored = Vector<uint32_t, kWords>;

  FERRY_DEVICE void load(uint32_t step, int i) {
    pieces_[i] =
        raw_buffer_load(loads_.window(i), loads_.offsets[i], loads_.scalar_offset(step), 0);
  }

  FERRY_DEVICE void store(char* panel, int i, Stored stored) const {
    *reinterpret_cast<Stored*>(panel + Map::store_offset(thread_, i)) = stored;
  }

  PanelLoads<Map, Products> loads_;
  int thread_;
  Piece pieces_[Map::kLoads];
  Stored column_ = {};
};

// A step's fragments, whose front is the first half of its terms. ScaledQuadrants can stand in.
template <ferry_dtype Type, int Rows, int Columns>
class Halves {
  using Half = Fragments<Type, Rows, Columns>;

 public:
  static constexpr int kMfmas = 2 * Half::kMfmas, kRoom = kRoomBesidePiece, kTableBytes = 0;

  FERRY_DEVICE static constexpr int reads(Side /*side*/) { return Half::kA + Half::kB; }
  FERRY_DEVICE static constexpr Slot slot(Side side, int read) {
    const bool is_b = read >= Half::kA;
    return {is_b, is_b ? read - Half::kA : read, side == Side::kFront ? 0 : 1};
  }

  FERRY_DEVICE void set(const Slot& slot, Piece piece) {
    Half& half = halves_[slot.half];
    (slot.is_b ? half.b[slot.fragment] : half.a[slot.fragment]) = piece;
  }

  FERRY_DEVICE static void begin() {}

  FERRY_DEVICE void multiply(auto& sums, int i) const {
    halves_[i / Half::kMfmas].multiply(sums, i % Half::kMfmas);
  }

  FERRY_DEVICE static void repeat(auto& sums, const uint32_t& ahead, uint32_t end, auto step) {
    repeat_steps<Rows, Columns>(sums, ahead, end, step);
  }

 private:
  Half halves_[2];
};

// While step s is multiplied, step s + 1 goes from registers to LDS and step s + 2 from memory to
// registers. The last step is loaded again in place of those past it, so the loop has no branch.
template <typename Variant, int Rows, int Columns, typename Step>
FERRY_DEVICE void add_staged(SumsOf<Variant>& sums, Step& fragments, const Operand& rows,
                             const Operand& columns, uint32_t steps, char* lds) {
  using MapA = AlongK<Rows, false>;
  using MapB = std::conditional_t<Variant::kLayout == FERRY_LAYOUT_NK, AlongK<Columns, true>,
                                  AlongN<Columns>>;
  constexpr int kQuarter = Step::kMfmas / 4, kReads = Step::reads(Side::kFront);
  static_assert(Step::reads(Side::kBack) == kReads);
  constexpr int kPanelB = Rows * kLineBytes;
  constexpr int kMovesA = Stager<MapA>::kMoves, kMoves = kMovesA + Stager<MapB>::kMoves;
  // A second stage saves one of the two barriers in a step.
  constexpr int kStageBytes = (Rows + MapB::kLines) * kLineBytes;
  constexpr bool kTwoStages = 2 * kStageBytes + Step::kTableBytes <= kLdsBytes;
  static_assert(kStageBytes + Step::kTableBytes <= kLdsBytes);

  const int thread = fresh_thread_index();
  Stager<MapA> a(rows, thread);
  Stager<MapB, Variant::kProducts> b(columns, thread);
  const uint32_t last = (steps - 1) * kLineBytes;
  uint32_t ahead = kLineBytes;
  int stage = 0;
  const auto move = [&](int i) {
    const uint32_t step = lesser(ahead, last);
    i < kMovesA ? a.move(lds + stage, step, i) : b.move(lds + stage + kPanelB, step, i - kMovesA);
  };
  const auto read = [&](Side side, int i) __attribute__((always_inline)) {
    const Slot slot = Step::slot(side, i);
    const int j = slot.fragment;
    const char* const panel = lds + stage + (slot.is_b ? kPanelB : 0);
    fragments.set(
        slot,
        read_piece(panel + (slot.is_b ? offset_in_b(thread, j, is_unpaired(j, Columns), slot.half)
                                      : offset_in_a(thread, kGemmThreads, j, slot.half))));
  };

  a.load_all(0);
  b.load_all(0);
  pin_schedule();
  unrolled<kMoves>([&](int i) {
    [[clang::always_inline]] move(i);
    pin_schedule();  // the loop's waits are exact only if loads are in flight in its own order
  });
  sync_workgroup();
  unrolled<kReads>([&](int i) { read(Side::kFront, i); });

  fragments.repeat(
      sums, ahead, last + 2 * kLineBytes, [&]() __attribute__((always_inline)) {
        fragments.begin();
        ahead += kLineBytes;
        interleave<kQuarter, kReads, 0, Step::kRoom>([&](int i) { fragments.multiply(sums, i); },
                                                     [&](int i) { read(Side::kBack, i); });
        if constexpr (kTwoStages) {
          stage ^= kStageBytes;
        } else {
          sync_workgroup();
        }
        interleave<2 * kQuarter, kMoves, 0, Step::kRoom>(
            [&](int i) { fragments.multiply(sums, i + kQuarter); }, move);
        sync_workgroup();
        interleave<kQuarter, kReads, 0, Step::kRoom>(
            [&](int i) { fragments.multiply(sums, i + 3 * kQuarter); },
            [&](int i) { read(Side::kFront, i); });
      });
}

}  // namespace ferry::rocm
