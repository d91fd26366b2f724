// What the items of a launch are, in which order they add their terms, and which XCD draws each.
// Plain arithmetic, which a host test can check. A sum's order follows from the schedule and the
// number of workers alone: never from timing, from who draws an item, or from the operands' places.
#pragma once

#include "kernels/common/tile_source.hpp"
#include "kernels/rocm/gemm/layout.hpp"

namespace ferry::rocm {

// Some steps of one tile: part `index` of the `count` that are added up.
struct Part {
  int32_t tile;
  int32_t step_begin, step_end;
  int32_t index = 0, count = 1;
  int32_t first_slot = 0;  // of scratch memory, which has the tile's parts in a row
};

// The `count` tiles from number `first` on are what whole waves leave over. Their steps are laid
// end to end, `stride` apart, and cut into `spans` of `length`, which take their place among the
// items. A span has a part of one tile, or of two.
struct Split {
  int32_t first, count = 0;
  int32_t steps;  // of a tile
  int32_t spans = 0, length = 1, stride = 1;

  FERRY_HD int32_t extra_items() const { return spans - count; }
  FERRY_HD int32_t slots() const { return spans + count; }

  FERRY_HD int parts_in(int32_t item) const {
    const int32_t span = item - first;
    if (span < 0 || span >= spans) return 1;
    const int32_t next = span * length / stride + 1;
    return next < count && next * stride < (span + 1) * length ? 2 : 1;
  }

  FERRY_HD Part part_of(int32_t item, int which) const {
    const int32_t span = item - first;
    if (span < 0 || span >= spans) return {span < 0 ? item : item - extra_items(), 0, steps};
    const int32_t tile = span * length / stride + which, start = tile * stride;
    const int32_t first_span = start / length;
    return {first + tile,
            greater(span * length - start, 0),
            lesser((span + 1) * length - start, steps),
            span - first_span,
            (start + steps - 1) / length - first_span + 1,
            first_span + tile};
  }
};

// For waves of this many workers, and scratch memory for this many parts. A step has `terms`.
inline Split split_for(const Schedule& s, int32_t terms, int32_t workers, int64_t slots) {
  const auto tiles = static_cast<int32_t>(tile_count(s));
  const int32_t count = tiles % workers, steps = (s.k - 1) / terms + 1;
  const Split none{.first = tiles, .steps = steps};
  if (s.k_parts < 2 || count == 0 || count > kMaxSplitTiles || steps > INT32_MAX / 4 / count) {
    return none;
  }
  const bool fit = s.k_parts <= workers / count;
  const int32_t length = fit ? ceil_div(steps, s.k_parts) : ceil_div(count * steps, workers);
  const int32_t stride = fit ? round_up(steps, length) : steps;
  const bool followed = tiles > workers && ends_in_slices(s);
  const Split split{tiles - count - (followed ? workers : 0), count,  steps,
                    ceil_div(count * stride, length),         length, stride};
  return length < steps && split.slots() <= slots ? split : none;
}

// Where rows are a multiple of 512 bytes apart, one step of them all lies in the same few channels
// of the caches. So neighbouring columns of tiles start 256 bytes apart, and wrap round at the end.
// A part that is short is not worth filling the pipeline twice.
FERRY_HD int32_t first_step(const Schedule& s, int32_t terms, const Tile& tile, const Part& part) {
  constexpr int kStarts = 8, kStepsApart = 2;
  const bool staggers = !s.in_order && s.k % (4 * terms) == 0 &&
                        part.step_end - part.step_begin >= 2 * kStarts * kStepsApart;
  return part.step_begin + (staggers ? tile.column / s.tile_n % kStarts * kStepsApart : 0);
}

// How a batch is dealt to the XCDs' counters. Each has a run of neighbours in every wave, which
// share their loads in its L2 cache.
class Deal {
 public:
  FERRY_HD Deal(uint32_t items, uint32_t workers, uint32_t xcds)
      : items_(items),
        xcds_(xcds),
        run_(ceil_div(workers, xcds)),
        whole_(items / (run_ * xcds) * run_),
        last_run_(ceil_div(items - whole_ * xcds, xcds)) {}

  FERRY_HD bool has(uint32_t xcd, uint32_t draw) const {
    return draw < whole_ || (draw - whole_ < last_run_ && in_last_wave(xcd, draw) < items_);
  }
  FERRY_HD uint32_t item(uint32_t xcd, uint32_t draw) const {
    return draw < whole_ ? (draw / run_ * xcds_ + xcd) * run_ + draw % run_
                         : in_last_wave(xcd, draw);
  }

 private:
  FERRY_HD uint32_t in_last_wave(uint32_t xcd, uint32_t draw) const {
    return whole_ * xcds_ + xcd * last_run_ + draw - whole_;
  }

  uint32_t items_, xcds_, run_;
  uint32_t whole_;  // draws from one counter, in whole waves
  uint32_t last_run_;
};

// An item of batch `b`, or kNoItem. A worker whose XCD has none left helps another, so no item
// depends on where workgroups really run.
FERRY_HD int32_t draw_near(Control& control, const Batches& batches, int b, uint32_t xcd,
                           uint32_t xcds) {
  const Batches::Batch& batch = batches.batches[b];
  const Deal deal(batch.end - batch.begin, batches.workers, xcds);
  FERRY_ROLLED
  for (uint32_t open = (1U << xcds) - 1; open != 0;) {
    while ((open >> xcd & 1) == 0) xcd = (xcd + 1) % kMaxXcds;
    const uint32_t draw = fetch_add(&control.drawn_by_xcd[xcd][b], 1);
    if (deal.has(xcd, draw)) return batch.begin + static_cast<int32_t>(deal.item(xcd, draw));
    open &= ~(1U << xcd);
    uint32_t drawn[kMaxXcds];  // in one round trip
    for (int x = 0; x < kMaxXcds; ++x) drawn[x] = load_relaxed(&control.drawn_by_xcd[x][b]);
    for (int x = 0; x < kMaxXcds; ++x) open &= deal.has(x, drawn[x]) ? ~0U : ~(1U << x);
  }
  return kNoItem;
}

}  // namespace ferry::rocm
