// How long a kernel's tiles take, wave by wave, when they wait for nothing.
#pragma once

#include <cmath>

#include "kernels/common/gemm.hpp"

namespace ferry {

// What a second of the GEMM's own work counts beside a second by which the call ends later. Work
// that a slow link hides still takes power, and shows on a faster one.
inline constexpr double kEffortWeight = 0.6;

inline double tile_seconds(const GemmKernel& kernel, int32_t k) {
  return 2.0 * kernel.tile_m * kernel.tile_n * (1.0 * k + kernel.extra_k) / kernel.flops;
}

// How much longer tiles take if only this many rows of them share their loads of B.
inline double reread_factor(int32_t reuse_rows, double rows) {
  const double ratio = lesser(reuse_rows / rows, 1.0);
  return 1 + ratio * ratio / 2;
}

class Waves {
 public:
  Waves(const GemmKernel& kernel, int workers, const Schedule& s)
      : kernel_(kernel),
        workers_(workers),
        steps_(s.k / (2 * kSliceAlignment / kernel.operand_bytes)),
        sliced_(ends_in_slices(s)),
        tall_(s.m > 256),
        tile_(greater(tile_seconds(kernel, s.k), tall_ ? loading_seconds(kernel, s.k) : 0)),
        b_bytes_(1.0 * kernel.operand_bytes * s.n * s.k),
        pass_(kernel.bytes_per_second > 0 ? b_bytes_ / (kernel.bytes_per_second * workers) : 0),
        wave_rows_(1.0 * workers * kernel.tile_m * kernel.tile_n / greater(s.n, 1)) {}

  double tile() const { return tile_; }

  // Of whole tiles.
  double seconds(int64_t tiles) const {
    const int64_t full = tiles / workers_;
    return tile_ * (static_cast<double>(full) + share_of_wave(tiles - full * workers_));
  }

  // Of the last `tiles` among `all`, of which those that whole waves leave over are split into
  // `parts`.
  double seconds(int64_t tiles, int64_t all, int parts) const {
    if (parts == 1) return seconds(tiles);
    const int64_t ragged = all % workers_, whole = greater<int64_t>(tiles - ragged, 0);
    const double split = kernel_.splits_evenly ? in_spans(ragged, parts) : in_parts(ragged, parts);
    const double waves = tile_ * static_cast<double>(ceil_div<int64_t>(whole, workers_));
    if (!is_followed(all)) return waves + split;
    return tiles <= workers_ ? seconds(tiles) : waves + split + kOutOfStep * tile_;
  }

  // Whether all of the last `tiles` are split.
  bool splits(int64_t tiles, int64_t all, int parts) const {
    return parts > 1 && !is_followed(all) && tiles <= all % workers_;
  }

  // Into how many parts those are best split, if at all.
  int best_parts(int64_t all) const {
    const auto ragged = static_cast<int>(all % workers_);
    if (ragged == 0 || kernel_.part_seconds == 0 || steps_ < 2 * kFixedParts) return 1;
    const double even = std::sqrt(kernel_.lone_share * tile_ / kernel_.part_seconds);
    if (kernel_.splits_evenly) {
      const int most = ceil_div(workers_, ragged);
      int best = most;
      for (const int parts : {static_cast<int>(even), static_cast<int>(even) + 1, most - 1}) {
        const bool valid = parts > 1 && parts < most;
        if (valid && in_spans(ragged, parts) < in_spans(ragged, best)) best = parts;
      }
      return best;
    }
    const int many = lesser(static_cast<int>(lesser(even, 16.0)), workers_ / ragged);
    const auto time = [&](int parts) { return seconds(ragged, ragged, parts); };
    return many > 2 && time(many) < time(2) ? many : 2;
  }

  // For tiles of a strip of this height. Strips within one wave share some of their loads of B, and
  // where the memory's rate is known, that accounts for the shortest strips.
  double slowdown(int32_t height) const {
    const double shortest = pass_ > 0 ? 2.5 * kernel_.reuse_rows : 0;
    const double factor = reread_factor(
        kernel_.reuse_rows, greater<double>(height, greater(shortest, 0.5 * wave_rows_)));
    // One row of tiles that all but fills a wave shares B with no other.
    const bool alone = tall_ && height <= kernel_.tile_m && wave_rows_ < 1.5 * kernel_.tile_m;
    return alone ? greater(factor, pass_ * wave_rows_ / (tile_ * kernel_.tile_m)) : factor;
  }

  // `seconds` for these tiles in so many strips, or what reading B for them takes. The two do not
  // overlap fully where they are about equal.
  double bounded_by_memory(double seconds, int64_t tiles, int64_t strips) const {
    const int64_t passes = stays_cached() ? 1 : lesser(strips, ceil_div<int64_t>(tiles, workers_));
    const double memory = pass_ * static_cast<double>(passes);
    const double longer = greater(seconds, memory), ratio = lesser(seconds, memory) / longer;
    return longer * (1 + 0.08 * ratio * ratio * ratio * ratio);
  }

  // What one strip adds to a long run of them.
  double effort(int64_t tiles, int32_t height) const {
    const double multiplying = tile_ * static_cast<double>(tiles) / workers_;
    const double reread = multiplying * reread_factor(kernel_.reuse_rows, height);
    return stays_cached() ? reread : greater(reread, pass_);
  }

 private:
  static constexpr double kFixedParts = 4.5;  // a split's fixed cost, as a number of parts
  static constexpr double kOutOfStep =
      0.05;  // what a split wave takes longer, and the one after it

  // What the cache takes to serve one tile. It is about five times as fast as the memory.
  static double loading_seconds(const GemmKernel& kernel, int32_t k) {
    const double bytes = 1.0 * kernel.operand_bytes * (kernel.tile_m + kernel.tile_n) * k;
    return kernel.bytes_per_second > 0 ? bytes / (5 * kernel.bytes_per_second) : 0;
  }

  // The wave of `ragged` split tiles.
  double in_parts(int64_t ragged, int parts) const {
    double last = share_of_wave(ragged * parts) / parts;
    if (2 * ragged > workers_) {  // each idle worker helps with several tiles
      const int64_t turns = ceil_div(ragged, workers_ - ragged);
      const double handing_over = 1 + 1.0 * kStepsToHandOver / greater(steps_, 1);
      last = share_of_wave(ragged + ceil_div(ragged, turns)) * handing_over *
             static_cast<double>(turns) / static_cast<double>(turns + 1);
    }
    return tile_ * last * (1 + kOutOfStep) +
           kernel_.part_seconds * (kFixedParts + (parts > 2 ? parts : 0));
  }

  // The same for a kernel that splits evenly. For each tile that its span touches, a worker stores
  // a part, and takes as long again to start and to count it. It may then read all of one's parts.
  double in_spans(int64_t ragged, int parts) const {
    if (ragged == 0) return 0;
    const bool fit = ragged * parts <= workers_;
    const int64_t steps = greater(steps_, 1), spans = fit ? ragged * parts : workers_;
    const double last = share_of_wave(spans) *
                        static_cast<double>(ceil_div(ragged * steps, spans)) /
                        static_cast<double>(steps);
    const auto read = static_cast<double>(ceil_div(spans, ragged));
    return tile_ * last * (1 + kOutOfStep) + kernel_.part_seconds * ((fit ? 2 : 4) + read);
  }

  bool is_followed(int64_t all) const { return sliced_ && all > workers_; }
  bool stays_cached() const { return b_bytes_ < 24e6; }

  double share_of_wave(int64_t busy) const {
    const double lone = kernel_.lone_share;
    return busy == 0 ? 0 : lone + (1 - lone) * static_cast<double>(busy) / workers_;
  }

  const GemmKernel& kernel_;
  int workers_;
  int32_t steps_;
  bool sliced_;
  bool tall_;  // or else nearly all workers read the same rows of A
  double tile_;
  double b_bytes_;
  double pass_;       // seconds to read B once
  double wave_rows_;  // of C, that one wave covers
};

}  // namespace ferry
