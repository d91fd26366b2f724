// The main loops of gfx950: two waves on each SIMD, and loads that go straight to a ring of stages
// in LDS. A step has one barrier, in its middle. Before it every wave has read the last of this
// step's stage, and its own loads of the next have landed. After it that stage is loaded again.
#pragma once

#include "kernels/rocm/gemm/fragments.hpp"

namespace ferry::rocm {

// Half a step's fragments, and the moves that read them from a stage, each one instruction. The
// first find the thread's place in that stage, from which every fragment lies a constant further.
template <typename Variant, int Rows, int Columns, int Half>
class RingFragments : public Fragments<Variant::kInput, Rows, Columns> {
  using Base = Fragments<Variant::kInput, Rows, Columns>;
  static constexpr bool kTransposes = Variant::kLayout == FERRY_LAYOUT_KN;
  static constexpr int kPlaces = is_unpaired(Base::kB - 1, Columns) ? 3 : 2;
  static constexpr int kReadsOfB = kTransposes ? 2 : 1;

 public:
  static constexpr int kMoves = kPlaces + Base::kA + kReadsOfB * Base::kB;

  FERRY_DEVICE explicit RingFragments(int thread) {
    unrolled<kPlaces>([&](int i) {
      in_stage_[i] = i == 0 ? offset_in_a(thread, kGemmThreads, 0, Half)
                            : Base::kPanelB + in_b(thread, 0, i == 2, 0);
      pin_vector(in_stage_[i]);
    });
  }

  FERRY_DEVICE void move(const char* lds, uint32_t stage, int i) {
    const int a = i - kPlaces, b = (a - Base::kA) / kReadsOfB, second = (a - Base::kA) % kReadsOfB;
    if (a < 0) return pin_vector(places_[i] = in_stage_[i] + stage);
    if (a < Base::kA) {
      this->a[a] = read_piece(lds + places_[0] + a * kBandRows * kLineBytes);
      return;
    }
    const char* const from = lds + places_[is_unpaired(b, Columns) ? kPlaces - 1 : 1] +
                             (in_b(0, b, false, second) - in_b(0, 0, false, 0));
    if constexpr (!kTransposes) {
      this->b[b] = read_piece(from);
    } else if (second == 0) {
      this->b[b].lo = read_transposed(from);
    } else {
      this->b[b].hi = read_transposed(from);
    }
  }

 private:
  FERRY_DEVICE static int in_b(int thread, int fragment, bool unpaired, int second) {
    return kTransposes ? transposed_offset_in_b(thread, fragment, unpaired, 2 * Half + second)
                       : offset_in_b(thread, fragment, unpaired, Half);
  }

  uint32_t in_stage_[kPlaces], places_[kPlaces];
};

// Of the bits for `some` + `others` moves, `some` are set, the first among them.
constexpr uint64_t evenly_among(int some, int others) {
  uint64_t bits = 0;
  for (int i = 0; i < some; ++i) bits |= uint64_t{1} << (i + i * others / some);
  return bits;
}

// For an offset of at most Bytes.
template <uint32_t Bytes>
FERRY_DEVICE uint32_t wrapped(uint32_t offset) {
  if constexpr (std::has_single_bit(Bytes)) return offset % Bytes;
  return offset == Bytes ? 0 : offset;
}

// Fills the stages, which leave `Spare` bytes at the end of LDS. The last step is loaded again in
// place of those past it, so a loop has no branch.
template <typename Variant, int Rows, int Columns, int Spare = 0>
class Ring {
  static constexpr bool kTransposes = Variant::kLayout == FERRY_LAYOUT_KN;
  using MapA = Direct<Rows, false, false>;
  using MapB = Direct<Columns, true, kTransposes>;
  static constexpr int kLoads = MapA::kLoads + MapB::kLoads;
  static constexpr int kLoadBytes = kGemmThreads * kPieceBytes;
  static constexpr uint32_t kStageBytes = kLoads * kLoadBytes;

 public:
  static constexpr int kStages = lesser<int>((kLdsBytes - Spare) / kStageBytes, 4);
  static_assert(kStages >= 2);
  // With stages to spare, one of a step's loads waits for the next step, which evens out the
  // halves.
  static constexpr int kEarly = kStages > 2 ? kLoads - 1 : kLoads, kLate = kLoads - kEarly;
  static constexpr int kTurns = 6;

  FERRY_DEVICE Ring(const Operand& rows, const Operand& columns, uint32_t steps, char* lds,
                    int thread)
      : a_(rows, thread),
        b_(columns, thread),
        wave_start_(uniform(static_cast<uint32_t>(reinterpret_cast<uintptr_t>(lds)) +
                            thread / kWaveLanes * kWaveLanes * kPieceBytes)),
        last_((steps - 1) * kLineBytes) {}

  // Afterwards the first stage may be read.
  FERRY_DEVICE void fill() {
    unrolled<(kStages - 1) * kLoads + kEarly>([&](int i) {
      ahead_ = i / kLoads * kLineBytes;
      of_a_ = lesser(ahead_, last_);
      of_b_ = b_.scalar_offset(of_a_);
      filled_ = wave_start_ + i / kLoads * kStageBytes;
      load<false>(i % kLoads);
    });
    sync_after_loads<(kStages - 2) * kLoads + kEarly>();
  }

  template <bool InMainLoop = true>
  FERRY_DEVICE void load(int i) const {
    load_to_lds<InMainLoop>(filled_ + i * kLoadBytes, window(i), offset(i), scalar_offset(i));
  }

  // The load has room for one more instruction, which finds a place in the stage that is being
  // read.
  FERRY_DEVICE void load_and_find(int i, uint32_t& place, uint32_t in_stage) const {
    load_to_lds_and_add(filled_ + i * kLoadBytes, window(i), offset(i), scalar_offset(i), place,
                        in_stage, stage_);
  }

  // Turns to the next step and stage, an instruction or two at a time.
  FERRY_DEVICE void turn(int i) {
    if (i == 0) pin_scalar(ahead_ += kLineBytes);
    if (i == 1) pin_scalar(of_a_ = lesser(ahead_, last_));
    if (i == 2) of_b_ = b_.scalar_offset(of_a_);
    if (i == 2 && kTransposes) pin_scalar(of_b_);
    if (i == 3) pin_scalar(filled_ = wave_start_ + stage_);
    if (i == 4) pin_scalar(stage_ += kStageBytes);
    if (i == 5) pin_scalar(stage_ = wrapped<kStages * kStageBytes>(stage_));
  }

  FERRY_DEVICE static void sync() {
    sync_after_loads<(kStages - 2) * kLoads>();
    pin_schedule();
  }

  FERRY_DEVICE const uint32_t& ahead() const { return ahead_; }
  FERRY_DEVICE uint32_t end() const { return last_ + kStages * kLineBytes; }
  FERRY_DEVICE uint32_t stage() const { return stage_; }

 private:
  FERRY_DEVICE Window window(int i) const {
    return i < MapA::kLoads ? a_.window(i) : b_.window(i - MapA::kLoads);
  }
  FERRY_DEVICE uint32_t offset(int i) const {
    return i < MapA::kLoads ? a_.offsets[i] : b_.offsets[i - MapA::kLoads];
  }
  FERRY_DEVICE uint32_t scalar_offset(int i) const { return i < MapA::kLoads ? of_a_ : of_b_; }

  PanelLoads<MapA> a_;
  PanelLoads<MapB, Variant::kProducts> b_;
  uint32_t wave_start_, last_;
  uint32_t ahead_ = 0;            // the step that is being loaded, as bytes into a row of A
  uint32_t of_a_ = 0, of_b_ = 0;  // its scalar offsets
  uint32_t filled_ = 0;           // where the wave's share of it goes
  uint32_t stage_ = 0;            // that is being read
};

// For 16 bits: half a step at a time.
template <typename Variant, int Rows, int Columns>
FERRY_DEVICE void add_direct(SumsOf<Variant>& sums, const Operand& rows, const Operand& columns,
                             uint32_t steps, char* lds) {
  using Stages = Ring<Variant, Rows, Columns>;
  constexpr int kEarly = Stages::kEarly, kLate = Stages::kLate;
  const int thread = fresh_thread_index();
  Stages ring(rows, columns, steps, lds, thread);
  RingFragments<Variant, Rows, Columns, 0> front(thread);
  RingFragments<Variant, Rows, Columns, 1> back(thread);
  constexpr int kReads = decltype(front)::kMoves, kMfmas = decltype(front)::kMfmas;

  ring.fill();
  unrolled<kReads>([&](int i) { front.move(lds, 0, i); });

  // With only two stages the loads cannot wait for the reads.
  constexpr uint64_t kLoadsAmongReads =
      Stages::kStages > 2 ? ((uint64_t{1} << kEarly) - 1) << kReads : evenly_among(kEarly, kReads);
  repeat_steps<Rows, Columns>(
      sums, ring.ahead(), ring.end(), [&]() __attribute__((always_inline)) {
        finish_reads();
        pin_schedule();
        interleave<kMfmas, kReads + kLate + Stages::kTurns, uint64_t{kLate} << kReads>(
            [&](int i) { front.multiply(sums, i); },
            [&](int i) {
              if (i < kReads) return back.move(lds, ring.stage(), i);
              i < kReads + kLate ? ring.load(kEarly) : ring.turn(i - kReads - kLate);
            });
        ring.sync();
        interleave<kMfmas, kReads + kEarly, kLoadsAmongReads>(
            [&](int i) { back.multiply(sums, i); },
            [&](int i) {
              const int loads = std::popcount(kLoadsAmongReads % (uint64_t{1} << i));
              (kLoadsAmongReads >> i & 1) != 0 ? ring.load(loads)
                                               : front.move(lds, ring.stage(), i - loads);
            });
      });
}

// For FP8, whose MFMA takes a whole step. `Step` is Quadrants or ScaledQuadrants.
template <typename Variant, int Rows, int Columns, typename Step>
FERRY_DEVICE void add_direct(SumsOf<Variant>& sums, Step& fragments, const Operand& rows,
                             const Operand& columns, uint32_t steps, char* lds) {
  using Stages = Ring<Variant, Rows, Columns, Step::kTableBytes>;
  constexpr int kEarly = Stages::kEarly, kLate = Stages::kLate;
  constexpr int kFront = Step::reads(Side::kFront), kBack = Step::reads(Side::kBack);
  const int thread = fresh_thread_index();
  Stages ring(rows, columns, steps, lds, thread);

  // The thread's place for each half of A and of B. Every fragment lies a constant further.
  constexpr int kPlaces = 4, kLeft = greater(kPlaces - kEarly, 0);  // that no load finds
  uint32_t in_stage[kPlaces], places[kPlaces];
  unrolled<kPlaces>([&](int i) {
    in_stage[i] = i < 2 ? offset_in_a(thread, kGemmThreads, 0, i)
                        : Rows * kLineBytes + offset_in_b(thread, 0, false, i - 2);
    pin_vector(in_stage[i]);
    places[i] = in_stage[i];
  });
  const auto read = [&](Side side, int i) __attribute__((always_inline)) {
    const Slot slot = Step::slot(side, i);
    const int further = slot.is_b ? offset_in_b(0, slot.fragment, false, 0)
                                  : slot.fragment * kBandRows * kLineBytes;
    fragments.set(slot, read_piece(lds + places[(slot.is_b ? 2 : 0) + slot.half] + further));
  };
  const auto quadrant = [&]<int Which, int Moves, uint64_t Long>(auto move)
      __attribute__((always_inline)) {
    // The last ends its moves early, as the loop's own instructions follow.
    constexpr int kRoom = Step::kRoom + (Which == 3 ? 1 : 0);
    interleave<Step::before(Which + 1) - Step::before(Which), Moves, Long, kRoom>(
        [&](int i) { fragments.multiply(sums, Step::before(Which) + i); }, move);
  };

  ring.fill();
  unrolled<kFront>([&](int i) { read(Side::kFront, i); });

  fragments.repeat(
      sums, ring.ahead(), ring.end(), [&]() __attribute__((always_inline)) {
        finish_reads();
        pin_schedule();
        fragments.begin();
        quadrant.template operator()<0, kBack + 1, 0>(
            [&](int i) { i < kBack ? read(Side::kBack, i) : ring.turn(0); });
        if (Step::kTableBytes > 0) finish_reads<Step::kBackReadsOfA>();  // it has no room for more
        pin_schedule();
        quadrant.template operator()<1, kLate + Stages::kTurns - 1, kLate>(
            [&](int i) { i < kLate ? ring.load(kEarly) : ring.turn(i - kLate + 1); });
        ring.sync();
        quadrant.template operator()<2, kEarly, (1U << kEarly) - 1>([&](int i) {
          i < kPlaces ? ring.load_and_find(i, places[i], in_stage[i]) : ring.load(i);
        });
        quadrant.template operator()<3, kLeft + kFront, 0>([&](int i) {
          i < kLeft ? pin_vector(places[kEarly + i] = in_stage[kEarly + i] + ring.stage())
                    : read(Side::kFront, i - kLeft);
        });
      });
}

}  // namespace ferry::rocm
