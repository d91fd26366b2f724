// The main loop of gfx950: two waves on each SIMD, and loads that go straight to a ring of stages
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

// The last step is loaded again in place of those past it, so the loop has no branch.
template <typename Variant, int Rows, int Columns>
FERRY_DEVICE void add_direct(WaveSums& sums, const Operand& rows, const Operand& columns,
                             uint32_t steps, char* lds) {
  constexpr bool kTransposes = Variant::kLayout == FERRY_LAYOUT_KN;
  using MapA = Direct<Rows, false, false>;
  using MapB = Direct<Columns, true, kTransposes>;
  constexpr int kLoads = MapA::kLoads + MapB::kLoads, kLoadBytes = kGemmThreads * kPieceBytes;
  constexpr uint32_t kStageBytes = kLoads * kLoadBytes;
  constexpr int kStages = lesser<int>(kLdsBytes / kStageBytes, 4);
  // With stages to spare, one of a step's loads waits for the next step, which evens out the
  // halves.
  constexpr int kEarly = kStages > 2 ? kLoads - 1 : kLoads, kLate = kLoads - kEarly;

  const int thread = fresh_thread_index();
  const PanelLoads<MapA> a(rows, thread);
  const PanelLoads<MapB, Variant::kProducts> b(columns, thread);
  RingFragments<Variant, Rows, Columns, 0> front(thread);
  RingFragments<Variant, Rows, Columns, 1> back(thread);
  constexpr int kReads = decltype(front)::kMoves, kMfmas = decltype(front)::kMfmas;
  const uint32_t wave_start = uniform(static_cast<uint32_t>(reinterpret_cast<uintptr_t>(lds)) +
                                      thread / kWaveLanes * kWaveLanes * kPieceBytes);
  const uint32_t last = (steps - 1) * kLineBytes;
  uint32_t ahead = 0;            // the step that is being loaded, as bytes into a row of A
  uint32_t of_a = 0, of_b = 0;   // its scalar offsets
  uint32_t filled = wave_start;  // where the wave's share of it goes
  uint32_t stage = 0;            // that is being read
  const auto load = [&]<bool InMainLoop>(std::bool_constant<InMainLoop>, int i)
      __attribute__((always_inline)) {
    const uint32_t to = filled + i * kLoadBytes;
    if (i < MapA::kLoads) {
      load_to_lds<InMainLoop>(to, a.window(i), a.offsets[i], of_a);
    } else {
      load_to_lds<InMainLoop>(to, b.window(i - MapA::kLoads), b.offsets[i - MapA::kLoads], of_b);
    }
  };
  // Turns to the next step and stage, an instruction or two at a time.
  constexpr int kTurns = 6;
  const auto turn = [&](int i) __attribute__((always_inline)) {
    if (i == 0) pin_scalar(ahead += kLineBytes);
    if (i == 1) pin_scalar(of_a = lesser(ahead, last));
    if (i == 2) of_b = b.scalar_offset(of_a);
    if (i == 2 && kTransposes) pin_scalar(of_b);
    if (i == 3) pin_scalar(filled = wave_start + stage);
    if (i == 4) pin_scalar(stage += kStageBytes);
    if (i == 5) pin_scalar(stage = wrapped<kStages * kStageBytes>(stage));
  };

  unrolled<(kStages - 1) * kLoads + kEarly>([&](int i) {
    ahead = i / kLoads * kLineBytes;
    of_a = lesser(ahead, last);
    of_b = b.scalar_offset(of_a);
    filled = wave_start + i / kLoads * kStageBytes;
    load(std::false_type{}, i % kLoads);
  });
  sync_after_loads<(kStages - 2) * kLoads + kEarly>();
  unrolled<kReads>([&](int i) { front.move(lds, 0, i); });

  // With only two stages the loads cannot wait for the reads.
  constexpr uint64_t kLoadsAmongReads =
      kStages > 2 ? ((uint64_t{1} << kEarly) - 1) << kReads : evenly_among(kEarly, kReads);
#pragma nounroll
  do {
    finish_reads();
    pin_schedule();
    interleave<kMfmas, kReads + kLate + kTurns, uint64_t{kLate} << kReads>(
        [&](int i) { front.multiply(sums, i); },
        [&](int i) {
          if (i < kReads) return back.move(lds, stage, i);
          i < kReads + kLate ? load(std::true_type{}, kEarly) : turn(i - kReads - kLate);
        });
    sync_after_loads<(kStages - 2) * kLoads>();
    pin_schedule();
    interleave<kMfmas, kReads + kEarly, kLoadsAmongReads>(
        [&](int i) { back.multiply(sums, i); },
        [&](int i) {
          const int loads = std::popcount(kLoadsAmongReads % (uint64_t{1} << i));
          (kLoadsAmongReads >> i & 1) != 0 ? load(std::true_type{}, loads)
                                           : front.move(lds, stage, i - loads);
        });
    pin_sums<Rows, Columns>(sums);
  } while (ahead < last + kStages * kLineBytes);
}

}  // namespace ferry::rocm
