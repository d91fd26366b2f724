// Each chunk costs the link a few microseconds, so chunks should be few; but the GEMM cannot start
// on a chunk until all of it has landed. Treating both as steady flows, a chunk may be as large as
// still lets the GEMM finish everything from that chunk on by a target time. Chunks therefore grow
// where the GEMM is the slower, and shrink towards the end where the link is. The last rows come in
// slices along K, so that their tiles are already in progress when the last byte lands.
#include "runtime/plan/chunking.hpp"

#include <algorithm>
#include <cmath>

namespace ferry {
namespace {

constexpr int32_t kRowGranule = 128;       // the height of most tiles
constexpr int32_t kNarrowestSlice = 1024;  // elements; engines are slow on narrower rows

int32_t whole_granules(double rows) {
  const double bounded = std::clamp<double>(rows, kRowGranule, FERRY_MAX_DIMENSION);
  return static_cast<int32_t>(bounded) / kRowGranule * kRowGranule;
}

// Cuts the shards that come one after another on one lane.
class LaneCutter {
 public:
  LaneCutter(const AgGemmProblem& problem, const Rates& rates, int32_t m, int receiver,
             int32_t lane_rows)
      : tuning_(problem.tuning),
        rates_(rates),
        k_(problem.k),
        budget_(kMaxChunks / (problem.ranks() - 1)),
        rows_left_(lane_rows),
        row_copy_(kElementBytes * static_cast<double>(k_) / rates.link_bytes_per_second) {
    const double row_gemm = 2.0 * problem.n_counts[receiver] * k_ / rates.gemm_flops;
    const double copy = lane_rows * row_copy_;
    const double gemm = m * row_gemm;
    const double tile = rates.tile_seconds_per_k * k_;
    // Each of this lane's rows stands for its share of the other lanes' too.
    row_gemm_ = row_gemm * (m - problem.m_counts[receiver]) / lane_rows;
    // Where both flows are equally fast, this slack costs as much as the chunks that it takes.
    const double slack = std::sqrt(std::min(copy, gemm) * rates.chunk_seconds);
    target_ = std::max(copy, gemm) + slack;

    slices_ = tuning_.k_slices;
    if (slices_ == 0 && copy + 2 * tile > gemm) {
      const double span = std::min(tile, copy);
      slices_ = std::min(static_cast<int>(std::sqrt(span / (2 * rates.chunk_seconds))),
                         k_ / kNarrowestSlice);
    }
    slices_ = std::clamp(slices_, 1, std::min(budget_, ceil_div(k_, kSliceAlignment)));
    // Rows before the tail arrive a whole tile's time before the end.
    tail_rows_ = whole_granules(tile / row_copy_ + kRowGranule / 2.0);
  }

  void cut(const Rect& shard, int owner, std::vector<Chunk>& chunks) {
    const bool sliced = shard.rows == rows_left_ && slices_ > 1;
    const int pieces = budget_ - (sliced ? slices_ - 1 : 0);
    const bool own_tail = sliced && tuning_.chunk_bytes == 0 && pieces > 1;
    const int32_t tail_begin =
        shard.row +
        (own_tail ? std::max(shard.rows - tail_rows_, 0) / kRowGranule * kRowGranule : 0);
    const int32_t fewest_rows = ceil_div(shard.rows, own_tail ? pieces - 1 : pieces);

    for (int32_t row = shard.row; row < shard.row_end();) {
      int32_t rows = shard.row_end() - row;
      if (!own_tail || row < tail_begin) {
        rows = std::min((own_tail ? tail_begin : shard.row_end()) - row,
                        std::max(wanted_rows(), fewest_rows));
      }
      add(row, rows, sliced && rows == rows_left_ ? slices_ : 1, owner, chunks);
      row += rows;
    }
  }

 private:
  int32_t wanted_rows() const {
    if (tuning_.chunk_bytes != 0) {
      const int64_t rows = std::max<int64_t>(tuning_.chunk_bytes / (kElementBytes * k_), 1);
      return rows < kRowGranule ? static_cast<int32_t>(rows)
                                : whole_granules(static_cast<double>(rows));
    }
    const double rows = (target_ - rows_left_ * row_gemm_ - copied_) / row_copy_;
    // However late the GEMM runs, a chunk's fixed cost stays a small part of its time.
    const double worthwhile = 10 * rates_.chunk_seconds / row_copy_;
    return whole_granules(std::max(rows, worthwhile) + kRowGranule / 2.0);
  }

  void add(int32_t row, int32_t rows, int slices, int owner, std::vector<Chunk>& chunks) {
    const int64_t blocks = ceil_div(k_, kSliceAlignment);
    const auto edge = [&](int slice) {
      return std::min(k_, static_cast<int32_t>(blocks * slice / slices * kSliceAlignment));
    };
    for (int slice = 0; slice < slices; ++slice) {
      const Rect rect{row, rows, edge(slice), edge(slice + 1) - edge(slice)};
      copied_ += row_copy_ * rows * rect.columns / k_;
      overhead_ += rates_.chunk_seconds;
      chunks.push_back({rect, owner, copied_ + overhead_});
    }
    rows_left_ -= rows;
  }

  const Tuning& tuning_;
  const Rates& rates_;
  int32_t k_;
  int budget_;  // chunks for one shard
  int32_t rows_left_;
  double row_copy_, row_gemm_;  // seconds for each row
  double target_;
  int slices_;
  int32_t tail_rows_;
  double copied_ = 0, overhead_ = 0;  // the lane's seconds so far
};

}  // namespace

std::vector<Chunk> cut_chunks(const AgGemmProblem& problem, const Rates& rates,
                              std::span<const Rect> shards, int receiver, int lanes) {
  const int ranks = problem.ranks();
  std::vector<Chunk> chunks;
  for (int lane = 0; lane < lanes; ++lane) {
    int32_t lane_rows = 0;
    for (int d = 1 + lane; d < ranks; d += lanes) lane_rows += shards[(receiver + d) % ranks].rows;
    if (lane_rows == 0) continue;
    LaneCutter cutter(problem, rates, shards.back().row_end(), receiver, lane_rows);
    for (int d = 1 + lane; d < ranks; d += lanes) {
      const int owner = (receiver + d) % ranks;
      cutter.cut(shards[owner], owner, chunks);
    }
  }
  std::ranges::stable_sort(chunks, {}, &Chunk::arrival);
  return chunks;
}

}  // namespace ferry
