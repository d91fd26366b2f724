#include "runtime/plan/cut/tiling.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "runtime/plan/cut/waves.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {
namespace {

struct TimedStrip {
  Strip rows;
  double arrival;  // of its last chunk
  double start;    // the earliest at which a tile could start and then never wait
  int64_t tiles;
};

// The upper one ends with a whole tile.
TimedStrip joined(const TimedStrip& above, const TimedStrip& below) {
  return {{above.rows.begin, below.rows.end},
          greater(above.arrival, below.arrival),
          greater(above.start, below.start),
          above.tiles + below.tiles};
}

class Tiler {
 public:
  Tiler(const Schedule& schedule, std::span<const double> arrivals, const GemmKernel& kernel,
        int workers)
      : schedule_(schedule),
        arrivals_(arrivals),
        kernel_(kernel),
        waves_(kernel, workers, schedule),
        columns_(tiles_across(schedule, kernel.tile_n)) {}

  std::span<const TimedStrip> strips() const { return {strips_.data(), count_}; }

  void lay(Schedule& schedule) {
    cut();
    join();
    schedule.tile_m = kernel_.tile_m;
    schedule.tile_n = kernel_.tile_n;
    schedule.strip_count = static_cast<int32_t>(count_);
    std::ranges::transform(strips(), schedule.strips, &TimedStrip::rows);
  }

  // Takes the schedule's own strips.
  void adopt() {
    for (const Strip& rows : std::span(schedule_.strips, schedule_.strip_count)) add(rows);
    const std::span all(strips_.data(), count_);
    for (size_t c = 0; c < arrivals_.size(); ++c) {
      for (TimedStrip& strip : all) {
        const Tile rows{strip.rows.begin, strip.rows.end - strip.rows.begin};
        if (feeds(schedule_.chunks[c], rows)) feed(strip, c);
      }
    }
  }

  // Cuts the rows wherever the latest chunk under a row of tiles changes, in order of arrival.
  void cut() {
    const Schedule& s = schedule_;
    std::array<int32_t, 2 * kMaxChunks + 1> edges;
    size_t count = 0;
    for (const Arrival& chunk : std::span(s.chunks, s.chunk_count)) {
      for (const int32_t edge : {chunk.row_begin, chunk.row_end}) {
        const auto latest = std::span(edges.data(), count).last(lesser<size_t>(count, 2));
        if (std::ranges::count(latest, edge) == 0) edges[count++] = edge;
      }
    }
    edges[count++] = s.m;
    std::sort(edges.data(), edges.data() + count);

    const int32_t* edge = edges.data();
    for (int32_t row = 0; row < s.m; row = strips_[count_ - 1].rows.end) {
      while (*edge <= row) ++edge;
      const int32_t end = next_bound(row);
      const int32_t tile_rows = greater((lesser(*edge, end) - row) / kernel_.tile_m, 1);
      add({row, lesser(row + tile_rows * kernel_.tile_m, end)});
    }
    const std::span all(strips_.data(), count_);
    for (size_t c = 0; c < arrivals_.size(); ++c) {
      const Arrival& chunk = s.chunks[c];
      auto strip = std::ranges::upper_bound(all, chunk.row_begin, {},
                                            [](const TimedStrip& each) { return each.rows.end; });
      for (; strip != all.end() && strip->rows.begin < chunk.row_end; ++strip) feed(*strip, c);
    }
    count_ = 0;
    for (const TimedStrip& strip : all) {
      TimedStrip* above = count_ > 0 ? &strips_[count_ - 1] : nullptr;
      if (above != nullptr && above->arrival == strip.arrival && adjoin(above->rows, strip.rows)) {
        *above = joined(*above, strip);
      } else {
        strips_[count_++] = strip;
      }
    }
    std::ranges::sort(all.first(count_), {}, [&](const TimedStrip& strip) {
      return std::tuple(strip.arrival, strip.rows.begin < s.input_begin, strip.rows.begin);
    });
  }

  // Taller strips reuse B better, but start later. From the last one on, joins each to the one
  // before where that saves more than it delays the end.
  void join() {
    if (count_ < 2) return;
    std::array<double, kLinkSlowness.size()> ends{};
    const auto delay = [&](double start, int64_t tiles, bool accept) {
      const double rest = waves_.seconds(tiles);
      double sum = 0;
      for (size_t j = 0; j < ends.size(); ++j) {
        const double end = greater(ends[j], start * kLinkSlowness[j] + rest);
        sum += end - ends[j];
        if (accept) ends[j] = end;
      }
      return sum / ends.size();
    };
    int64_t tiles = 0;
    for (size_t i = count_; i-- > 0;) {
      delay(strips_[i].start, tiles += strips_[i].tiles, true);
    }

    size_t below = count_ - 1;
    tiles = strips_[below].tiles;
    double effort_below = effort(strips_[below]);
    for (size_t i = below; i-- > 0;) {
      const TimedStrip above = strips_[i], both = joined(above, strips_[below]);
      const double effort_above = effort(above);
      tiles += above.tiles;
      // The rank's own rows stay first and alone, unless they are too few to be done well alone.
      const bool stays = above.arrival == 0 && height_of(above) > kernel_.reuse_rows;
      const bool may_join = !stays && adjoin(above.rows, strips_[below].rows);
      const double effort_both = may_join ? effort(both) : 0;
      const double saved = kEffortWeight * (effort_above + effort_below - effort_both);
      if (may_join && saved > 0 && delay(both.start, tiles, false) < saved) {
        delay(both.start, tiles, true);
        strips_[below] = both;
        effort_below = effort_both;
      } else {
        strips_[--below] = above;
        effort_below = effort_above;
      }
    }
    std::copy(strips_.data() + below, strips_.data() + count_, strips_.data());
    count_ -= below;
  }

  struct Ends {
    double unhindered = 0;  // with nothing to wait for
    double expected = 0;
    std::array<double, kLinkSlowness.size()> on_other_links{};

    double cost() const {
      return kEffortWeight * unhindered + (on_other_links.front() + on_other_links.back()) / 2;
    }
  };

  // The worker that takes a strip's first tile has the most waves still to do after its wait.
  Ends ends(int parts) const {
    const int64_t all = tile_total();
    Ends ends;
    double work = 0;  // of the strips from here on, in tiles
    int64_t tiles = 0;
    for (size_t i = count_; i-- > 0;) {
      const TimedStrip& strip = strips_[i];
      const int64_t count = strip.tiles;
      tiles += count;
      work += static_cast<double>(count) * waves_.slowdown(height_of(strip));
      if (tiles == 0) continue;
      const double rest = waves_.bounded_by_memory(
          waves_.seconds(tiles, all, parts) * work / static_cast<double>(tiles), tiles,
          static_cast<int64_t>(count_ - i));
      ends.unhindered = rest;
      // The last part of a split tile starts further along K.
      const double skipped = waves_.splits(tiles, all, parts) ? 1 - 1.0 / parts : 0;
      const double start = lesser(strip.start + skipped * waves_.tile(), strip.arrival);
      ends.expected = greater(ends.expected, start + rest);
      for (size_t j = 0; j < kLinkSlowness.size(); ++j) {
        ends.on_other_links[j] = greater(ends.on_other_links[j], start * kLinkSlowness[j] + rest);
      }
    }
    return ends;
  }

  int best_parts() const { return waves_.best_parts(tile_total()); }

 private:
  static int32_t height_of(const TimedStrip& strip) { return strip.rows.end - strip.rows.begin; }

  void add(const Strip& rows) {
    strips_[count_++] = {rows, 0, 0, ceil_div(rows.end - rows.begin, kernel_.tile_m) * columns_};
  }

  void feed(TimedStrip& strip, size_t c) const {
    const int32_t k_begin = schedule_.chunks[c].k_begin;
    strip.arrival = greater(strip.arrival, arrivals_[c]);
    const double head_start = k_begin > 0 ? waves_.tile() * k_begin / schedule_.k : 0;
    strip.start = greater(strip.start, arrivals_[c] - head_start);
  }

  // The first row after `row` that no tile may cross.
  int32_t next_bound(int32_t row) const {
    const Schedule& s = schedule_;
    if (s.mixes_rows || row >= s.input_end) return s.m;
    return row < s.input_begin ? s.input_begin : s.input_end;
  }

  bool adjoin(const Strip& above, const Strip& below) const {
    return above.end == below.begin && (above.end - above.begin) % kernel_.tile_m == 0;
  }

  double effort(const TimedStrip& strip) const {
    return waves_.effort(strip.tiles, height_of(strip));
  }

  int64_t tile_total() const {
    int64_t tiles = 0;
    for (const TimedStrip& strip : strips()) tiles += strip.tiles;
    return tiles;
  }

  const Schedule& schedule_;
  std::span<const double> arrivals_;
  const GemmKernel& kernel_;
  Waves waves_;
  int64_t columns_;                                    // of tiles
  std::array<TimedStrip, 4 * kMaxChunks + 8> strips_;  // two for each edge or bound
  size_t count_ = 0;
};

}  // namespace

void lay_strips(Schedule& schedule, std::span<const double> arrivals, const GemmKernel& kernel,
                int workers) {
  Tiler(schedule, arrivals, kernel, workers).lay(schedule);
}

double lay_strips_and_parts(Schedule& schedule, std::span<const double> arrivals,
                            const GemmKernel& kernel, int workers, bool may_split) {
  Tiler tiler(schedule, arrivals, kernel, workers);
  tiler.lay(schedule);
  const double whole = tiler.ends(1).cost();
  const int parts = may_split ? tiler.best_parts() : 1;
  const double split = parts > 1 ? tiler.ends(parts).cost() : whole;
  schedule.k_parts = split < whole ? parts : 1;
  schedule.in_order = !may_split;
  return lesser(split, whole);
}

double split_last_wave(Schedule& schedule, const GemmKernel& kernel, int workers) {
  const int64_t tiles = tile_count(schedule);
  const auto whole = static_cast<double>(ceil_div<int64_t>(tiles, workers));
  if (!kernel.splits_evenly) return whole;
  const Waves waves(kernel, workers, schedule);
  const int parts = waves.best_parts(tiles);
  const double split = parts > 1 ? waves.seconds(tiles, tiles, parts) / waves.tile() : whole;
  schedule.k_parts = split < whole ? parts : 1;
  return lesser(split, whole);
}

double least_cost(const Schedule& schedule, std::span<const double> arrivals,
                  const GemmKernel& kernel, int workers) {
  const Waves waves(kernel, workers, schedule);
  const int64_t tiles =
      int64_t{ceil_div(schedule.m, kernel.tile_m)} * tiles_across(schedule, kernel.tile_n);
  const double work =
      lesser(waves.seconds(tiles), waves.seconds(tiles, tiles, waves.best_parts(tiles)));
  const double last = arrivals.empty() || tiles == 0 ? 0 : std::ranges::max(arrivals);
  return Tiler::Ends{
      work,
      0,
      {greater(work, last * kLinkSlowness.front()), greater(work, last * kLinkSlowness.back())}}
      .cost();
}

void lay_shard_strips(Schedule& schedule, int first, int ranks) {
  schedule.strip_count = 0;
  for (int d = 0; d < ranks; ++d) {
    const int32_t* edges = schedule.edges + (first + d) % ranks;
    if (edges[0] < edges[1]) schedule.strips[schedule.strip_count++] = {edges[0], edges[1]};
  }
}

void start_together(Schedule& schedule, const GemmKernel& kernel) {
  if (kernel.reuse_rows == 0) return;
  const int64_t group = int64_t{schedule.group_m} * kernel.tile_m;
  for (const Strip& strip : std::span(schedule.strips, schedule.strip_count)) {
    const int32_t height = strip.end - strip.begin;
    if (height <= kernel.tile_m) continue;
    for (Arrival& chunk : std::span(schedule.chunks, schedule.chunk_count)) {
      if (!feeds(chunk, {strip.begin, height})) continue;
      if (chunk.row_begin > strip.begin) {
        chunk.row_begin -= static_cast<int32_t>((chunk.row_begin - strip.begin) % group);
      }
      if (chunk.row_end < strip.end) {
        const int64_t rows = round_up<int64_t>(chunk.row_end - strip.begin, group);
        chunk.row_end = strip.begin + static_cast<int32_t>(lesser<int64_t>(rows, height));
      }
    }
  }
}

double gemm_finish(const Schedule& schedule, std::span<const double> arrivals,
                   const GemmKernel& kernel, int workers) {
  Tiler tiler(schedule, arrivals, kernel, workers);
  tiler.adopt();
  return tiler.ends(greater(schedule.k_parts, 1)).expected;
}

}  // namespace ferry
