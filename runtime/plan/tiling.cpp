#include "runtime/plan/tiling.hpp"

#include <algorithm>
#include <vector>

namespace ferry {
namespace {

double tile_seconds(const Schedule& schedule, const GemmKernel& kernel) {
  return 2.0 * kernel.tile_m * kernel.tile_n * schedule.k / kernel.flops;
}

struct TimedStrip {
  Strip rows;
  double arrival;  // of its last chunk
};

// Cuts rows [begin, end) where the latest chunk under a row of tiles changes.
void cut_range(const Schedule& schedule, std::span<const double> arrivals, int32_t begin,
               int32_t end, std::vector<TimedStrip>& strips) {
  for (int32_t row = begin; row < end;) {
    const Tile first{row, lesser(schedule.tile_m, end - row)};
    double arrival = 0;
    int32_t edge = end;  // the next row at which a chunk starts or stops
    for (int c = 0; c < schedule.chunk_count; ++c) {
      const Arrival& chunk = schedule.chunks[c];
      if (feeds(chunk, first)) arrival = greater(arrival, arrivals[c]);
      if (chunk.row_begin > row) edge = lesser(edge, chunk.row_begin);
      if (chunk.row_end > row) edge = lesser(edge, chunk.row_end);
    }
    const int32_t whole = (edge - row) / schedule.tile_m * schedule.tile_m;
    const int32_t next = row + greater(whole, first.rows);
    if (row > begin && strips.back().arrival == arrival) {
      strips.back().rows.end = next;
    } else {
      strips.push_back({{row, next}, arrival});
    }
    row = next;
  }
}

}  // namespace

void lay_strips(Schedule& schedule, std::span<const double> arrivals, const GemmKernel& kernel,
                int workers) {
  schedule.tile_m = kernel.tile_m;
  schedule.tile_n = kernel.tile_n;
  std::vector<TimedStrip> strips;
  cut_range(schedule, arrivals, schedule.input_begin, schedule.input_end, strips);
  cut_range(schedule, arrivals, schedule.input_end, schedule.m, strips);
  cut_range(schedule, arrivals, 0, schedule.input_begin, strips);
  std::ranges::stable_sort(strips, {}, &TimedStrip::arrival);

  // Taller strips reuse B better. So one joins the strip above it if it will have arrived by the
  // time that strip starts.
  const double per_tile = tile_seconds(schedule, kernel) / workers;
  double start = 0;   // of the latest strip
  double finish = 0;  // likewise
  schedule.strip_count = 0;
  for (const auto& [rows, arrival] : strips) {
    Strip* latest = schedule.strip_count > 0 ? &schedule.strips[schedule.strip_count - 1] : nullptr;
    const bool same_source = rows.begin != schedule.input_begin && rows.begin != schedule.input_end;
    if (latest != nullptr && latest->end == rows.begin && same_source && arrival <= start) {
      latest->end = rows.end;
    } else {
      schedule.strips[schedule.strip_count++] = rows;
      start = finish = greater(finish, arrival);
    }
    finish += per_tile * static_cast<double>(tiles_in(schedule, rows));
  }
}

double gemm_finish(const Schedule& schedule, std::span<const double> arrivals,
                   const GemmKernel& kernel, int workers) {
  const double tile = tile_seconds(schedule, kernel);
  const auto waves = [&](int64_t tiles) {
    return static_cast<double>(ceil_div<int64_t>(tiles, workers));
  };
  int64_t left = tile_count(schedule);
  double finish = tile * waves(left);
  // The worker that takes a strip's first tile has the most tiles still to do after its wait.
  for (const Strip& strip : std::span(schedule.strips, schedule.strip_count)) {
    for (size_t c = 0; c < arrivals.size() && left > 0; ++c) {
      const Arrival& chunk = schedule.chunks[c];
      if (!feeds(chunk, {strip.begin, strip.end - strip.begin})) continue;
      const double done = static_cast<double>(chunk.k_begin) / schedule.k;
      finish = greater(finish, arrivals[c] + tile * (waves(left) - done));
    }
    left -= tiles_in(schedule, strip);
  }
  return finish;
}

}  // namespace ferry
