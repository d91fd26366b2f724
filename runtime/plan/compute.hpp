// What a compute step does to memory and to signals. It is worked out from the very arguments that
// the kernel gets, by the kernel's own rules, so the two cannot disagree. The checker and the cost
// model know nothing else of a kernel.
#pragma once

#include <span>

#include "runtime/plan/plan.hpp"

namespace ferry {

// A signal that stands for a piece of memory while the step runs.
struct Guard {
  int signal;
  Piece piece;
  double seconds = 0;  // of a gate: when it is expected to open, from the start of the step
};

struct Effects {
  std::vector<Piece> reads, writes;
  std::vector<Guard> awaits;          // it reads nothing of the piece before the signal has risen
  std::vector<Guard> guarded_scales;  // the same, by those signals, for the scales of the pieces
  std::vector<Guard> opens;           // it raises the gate once all of the piece is stored
  int readings = 1;                   // how often it loads each piece that a peer has
  bool reads_in_turn = false;         // one peer after another, not all at once
  Signals awaits_first;               // it touches no memory before all of these have risen
  bool beside = false;  // the kernels right before it on the stream may not have finished
};

// The effects of all compute steps of a well-formed plan.
class PlanEffects {
 public:
  explicit PlanEffects(const Plan& plan);

  const Effects& at(int rank, int step) const;

 private:
  std::vector<std::pair<std::pair<int, int>, Effects>> all_;  // in order of rank and step
};

// How long the step is expected to take if signal c rises arrivals[c] seconds after its start.
// With no arrivals it waits for nothing. Sums take no time.
double seconds_of(const Plan& plan, const ComputeStep& step, std::span<const double> arrivals);

// The rectangle of the product that tiles `begin` to `end` - 1 span. No other tiles lie in it. It
// is empty if there is no such rectangle.
Rect rect_of_tiles(const Schedule& schedule, int32_t begin, int32_t end);

// The part of C that is stored when the gate of this output chunk opens.
Rect output_chunk_rect(const TiledGemm& gemm, int chunk);

}  // namespace ferry
