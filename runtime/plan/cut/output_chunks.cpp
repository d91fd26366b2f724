// Tiles finish in waves. Whenever the link comes free, an output chunk takes all the tiles that are
// finished by then, as far as they form a rectangle, or else waits for the next wave. So output
// chunks grow where the link is the slower, and stay at one wave where the GEMM is.
#include "runtime/plan/cut/output_chunks.hpp"

#include <algorithm>
#include <limits>

#include "runtime/plan/compute.hpp"
#include "runtime/plan/cut/tiling.hpp"

namespace ferry {
namespace {

constexpr int kCopies =
    kMaxMoves / 2;  // that output chunks may take; the rest is for uneven strips
constexpr int32_t kShortestTurn = 512;  // rows; shorter strips would read B too often
constexpr double kRowBytes = 128;       // what each row of a 2D copy costs beyond its own

// Under a long load, small tiles lose about twice as much as their rates say: 128 x 128 was 15%
// behind on an H200, not 7%. So work counts again, the more of the call it fills.
constexpr double kBusyWorkWeight = 1;

// Of an output chunk, or 0 if the tuning does not say.
int32_t wanted_tiles(const Schedule& schedule, const GemmProblem& problem) {
  const Tuning& tuning = problem.tuning;
  const int64_t tiles =
      tuning.chunk_bytes / (problem.c_bytes() * schedule.tile_m * schedule.tile_n);
  return tuning.chunk_bytes == 0 ? 0
                                 : static_cast<int32_t>(std::clamp<int64_t>(tiles, 1, kMaxTiles));
}

class OutputCutter {
 public:
  OutputCutter(Schedule& schedule, std::span<const Receiver> receivers, const GemmProblem& problem,
               const Rates& rates, const GemmKernel& kernel, int workers)
      : schedule_(schedule),
        receivers_(receivers),
        rates_(rates),
        element_bytes_(problem.c_bytes()),
        workers_(workers),
        columns_(ceil_div(schedule.n, schedule.tile_n)),
        wanted_tiles_(wanted_tiles(schedule, problem)),
        wave_(tile_seconds(kernel, schedule.k) *
              reread_factor(kernel.reuse_rows, static_cast<double>(std::max<int64_t>(
                                                   schedule.group_m, workers / columns_)) *
                                                   schedule.tile_m)),
        queues_(rates.queues) {}

  double run() {
    schedule_.output_chunk_count = 0;
    for (const Strip& strip : std::span(schedule_.strips, schedule_.strip_count)) {
      cut(strip);
      before_ += tiles_in(schedule_, strip);
    }
    const double gemm = finish_of(before_);
    const double end = std::max(gemm, std::ranges::max(queues_));
    return end + std::max(kWorkWeight, kBusyWorkWeight * gemm / end) * gemm;
  }

 private:
  double finish_of(int64_t tiles) const {
    return wave_ * static_cast<double>(ceil_div<int64_t>(tiles, workers_));
  }

  void cut(const Strip& strip) {
    served_.clear();
    std::ranges::copy_if(receivers_, std::back_inserter(served_), [&](const Receiver& receiver) {
      return receiver.rect.overlap({strip.begin, strip.end - strip.begin, 0, schedule_.n}) > 0;
    });
    if (served_.empty()) return;
    const int64_t count = tiles_in(schedule_, strip);
    const int64_t per_group = std::min<int64_t>(schedule_.group_m, count / columns_) * columns_;
    int budget = std::max(std::min(kMaxOutputChunks, kCopies / static_cast<int>(served_.size())) /
                              schedule_.strip_count,
                          1);
    for (int64_t at = 0; at < count; --budget) {
      const int64_t group_begin = at / per_group * per_group;
      const int64_t group_end = std::min(group_begin + per_group, count);
      int64_t limit = std::max(at + ceil_div<int64_t>(count - at, budget), at + wanted_tiles_);
      if (wanted_tiles_ == 0) {
        const int64_t least = per_group <= workers_ ? per_group : ceil_div(workers_, 2);
        limit = finished_tiles(std::min(std::max(limit, at + least), count));
      }
      // The rest of a group takes two chunks if its columns wrap round, and all later groups one.
      if (budget <= (schedule_.first_column > 0 ? 3 : 2) || rates_.row_by_row)
        limit = std::max(limit, group_end);

      int64_t end = group_end;
      const int64_t height = (group_end - group_begin) / columns_;
      if (limit < group_end) {
        end = at + std::max<int64_t>((limit - at) / height, 1) * height;
      } else if (at == group_begin) {
        end = limit >= count ? count : limit / per_group * per_group;
      }
      const int64_t wrap = group_end - schedule_.first_column * height;
      if (at < wrap && wrap < group_end && (at > group_begin || end < group_end)) {
        end = std::min(end, wrap);
      }
      add_chunk(before_ + at, before_ + end);
      at = end;
    }
  }

  // The strip's tiles that are finished when a link is free and at least `least` are.
  int64_t finished_tiles(int64_t least) const {
    double free = std::numeric_limits<double>::infinity();
    for (const Receiver& receiver : served_) free = std::min(free, queues_[receiver.queue]);
    const auto waves =
        static_cast<int64_t>(std::min<double>(free * kLinkSlowness.front() / wave_, kMaxTiles));
    return std::max(waves, ceil_div<int64_t>(before_ + least, workers_)) * workers_ - before_;
  }

  void add_chunk(int64_t begin, int64_t end) {
    schedule_.output_chunk_ends[schedule_.output_chunk_count++] = static_cast<int32_t>(end);
    const Rect rect =
        rect_of_tiles(schedule_, static_cast<int32_t>(begin), static_cast<int32_t>(end));
    for (const Receiver& receiver : served_) {
      const Rect part = rect.intersection(receiver.rect);
      if (part.area() == 0) continue;
      const double row_bytes = static_cast<double>(part.columns * element_bytes_) +
                               (part.columns < schedule_.n ? kRowBytes : 0);
      double& queue = queues_[receiver.queue];
      queue = std::max(queue, finish_of(end)) + rates_.chunk_seconds +
              static_cast<double>(part.rows) * row_bytes / rates_.link_bytes_per_second;
    }
  }

  Schedule& schedule_;
  std::span<const Receiver> receivers_;
  std::vector<Receiver> served_;  // by the strip in hand
  const Rates& rates_;
  int64_t element_bytes_;
  int workers_;
  int64_t columns_;  // of tiles
  int64_t wanted_tiles_;
  double wave_;                 // seconds
  std::vector<double> queues_;  // when each is free
  int64_t before_ = 0;          // the tiles of earlier strips
};

}  // namespace

// Strips end at whole tiles, a little past their owner's rows, so that no tile is wasted.
void lay_scatter_strips(Schedule& schedule, int rank, int ranks, int queues) {
  const int32_t most = (kMaxOutputChunks - 1) / (ranks - 1);
  const int32_t turns = queues > 1 ? std::clamp(schedule.m / ranks / kShortestTurn, 1, most) : 1;
  schedule.strip_count = 0;
  const auto add = [&](int owner, int32_t turn, int32_t of) {
    const auto edge = [&](int64_t part) {
      const int64_t rows = schedule.edges[owner + 1] - schedule.edges[owner];
      const int64_t row =
          round_up<int64_t>(schedule.edges[owner] + rows * part / of, schedule.tile_m);
      return static_cast<int32_t>(std::min<int64_t>(row, schedule.m));
    };
    if (edge(turn) < edge(turn + 1))
      schedule.strips[schedule.strip_count++] = {edge(turn), edge(turn + 1)};
  };
  for (int32_t turn = 0; turn < turns; ++turn) {
    for (int d = 1; d < ranks; ++d) add((rank + d) % ranks, turn, turns);
  }
  add(rank, 0, 1);
}

// Groups as wide as C depart in contiguous copies, but taller ones reuse B better.
double lay_output_chunks(Schedule& schedule, std::span<const Receiver> receivers,
                         const GemmProblem& problem, const Rates& rates, const GemmKernel& kernel,
                         int workers) {
  const auto cost = [&](int32_t group_m) {
    schedule.group_m = group_m;
    return OutputCutter(schedule, receivers, problem, rates, kernel, workers).run();
  };
  if (problem.tuning.group_m != 0) return cost(problem.tuning.group_m);
  if (const int32_t tiles = wanted_tiles(schedule, problem); tiles != 0) {
    return cost(std::min(tiles, ceil_div(1024, schedule.tile_m)));
  }
  const int32_t of_a_wave = std::max(workers / ceil_div(schedule.n, schedule.tile_n), 1);
  return cost(std::ranges::min(
      {of_a_wave, ceil_div(1024, schedule.tile_m), ceil_div(2048, schedule.tile_m)}, {}, cost));
}

}  // namespace ferry
