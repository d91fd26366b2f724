// A tile needs a piece from every rank, and only the first wave of a block can follow its pieces as
// they arrive. So blocks should be small, but each costs a copy for every peer. The blocks here
// grow or shrink by a constant ratio; their number and that ratio are found by trying.
//
// Every rank walks K in the same order, so all get the same bits.
#include "runtime/plan/cut/k_chunks.hpp"

#include <algorithm>
#include <cmath>

namespace ferry {
namespace {

constexpr int kMostBlocks = 32;
constexpr double kUnsignalledShare = 0.5;  // of a chunk's fixed cost, for a copy with no signal

class BlockCutter {
 public:
  BlockCutter(const GemmProblem& problem, const Rates& rates, const Delivery& delivery, int32_t m)
      : m_(m), ranks_(problem.ranks) {
    const int pieces = ceil_div(problem.ranks - 1, delivery.queues);
    const double columns = static_cast<double>(problem.k.size) * pieces / ranks_;
    row_copy_ = static_cast<double>(problem.a_bytes()) * columns / rates.link_bytes_per_second;
    row_gemm_ = 2.0 * problem.n.size * problem.k.size / rates.gemm_flops;
    wave_ = rates.tile_seconds_per_k * problem.k.size;
    const bool shares = delivery.pulled && delivery.in_order;
    block_seconds_ = rates.chunk_seconds * (1 + (pieces - 1) * (shares ? kUnsignalledShare : 1));
  }

  // The row at which each block ends.
  std::vector<int32_t> best(int most) const {
    std::vector<int32_t> best{m_};
    double least = cost(best);
    const double balance = std::clamp(row_gemm_ / row_copy_, 0.125, 8.0);
    for (int blocks = 2; blocks <= std::min({most, kMostBlocks, m_ / kRowGranule}); ++blocks) {
      for (const double ratio : {balance, std::sqrt(balance), 1.0}) {
        std::vector<int32_t> trial = series(blocks, ratio);
        if (const double seconds = cost(trial); seconds < least) {
          least = seconds;
          best = std::move(trial);
        }
      }
    }
    return best;
  }

 private:
  std::vector<int32_t> series(int blocks, double ratio) const {
    double total = 0, sum = 0, term = 1;
    for (int block = 0; block < blocks; ++block) total = total * ratio + 1;
    std::vector<int32_t> ends;
    for (int block = 1; block < blocks; ++block, term *= ratio) {
      sum += term;
      const auto end =
          static_cast<int32_t>(std::lround(m_ * sum / total / kRowGranule) * kRowGranule);
      if (end > (ends.empty() ? 0 : ends.back()) && end < m_) ends.push_back(end);
    }
    ends.push_back(m_);
    return ends;
  }

  double cost(const std::vector<int32_t>& ends) const {
    double sum = 0;
    for (const double slowness : kLinkSlowness) {
      double link = 0, gemm = 0;
      int32_t row = 0;
      for (const int32_t end : ends) {
        const double work = (end - row) * row_gemm_;
        link += block_seconds_ + (end - row) * row_copy_ * slowness;
        // Only the first and the last block have a signal for each piece.
        const double early =
            row == 0 || end == m_ ? std::min(work, wave_) * (ranks_ - 1) / ranks_ : 0;
        gemm = std::max(gemm, link - early) + work;
        row = end;
      }
      sum += gemm;
    }
    return sum;
  }

  int32_t m_;
  int ranks_;
  double row_copy_, row_gemm_;  // seconds for each row
  double wave_, block_seconds_;
};

std::vector<int32_t> even_blocks(int32_t m, int64_t wanted_rows, int most) {
  int64_t rows = std::max<int64_t>(wanted_rows, ceil_div(m, most));
  if (rows > kRowGranule) rows = round_up<int64_t>(std::min<int64_t>(rows, m), kRowGranule);
  std::vector<int32_t> ends;
  for (int64_t end = rows; end < m; end += rows) ends.push_back(static_cast<int32_t>(end));
  ends.push_back(m);
  return ends;
}

}  // namespace

std::vector<Chunk> cut_k_chunks(const GemmProblem& problem, const Rates& rates,
                                std::span<const Rect> shards, int receiver,
                                const Delivery& delivery) {
  const int ranks = problem.ranks;
  const Tuning& tuning = problem.tuning;
  std::vector<int> owners;
  for (int d = 1; d < ranks; ++d) {
    if (shards[(receiver + d) % ranks].area() > 0) owners.push_back((receiver + d) % ranks);
  }
  if (owners.empty()) return {};
  if (delivery.pulled) std::ranges::sort(owners);

  // The pieces of the first and the last block may come in slices, so that tiles start early and
  // little work follows the last byte.
  const int32_t widest = problem.k.largest();
  const auto m = static_cast<int32_t>(shards[owners.front()].rows);
  const int budget = kMaxChunks / (ranks - 1);
  int slices = tuning.k_slices;
  if (slices == 0 && !rates.row_by_row) {
    const double tail = rates.tile_seconds_per_k * widest;
    const int32_t most_slices = widest / kNarrowestSlice;
    slices = static_cast<int>(
        std::min<double>(std::sqrt(tail / (2 * rates.chunk_seconds * (ranks - 1))), most_slices));
  }
  slices = std::clamp(slices, 1, budget);
  const int most = std::max(budget - 2 * (slices - 1), 1);
  const std::vector<int32_t> ends =
      tuning.chunk_bytes != 0
          ? even_blocks(m, tuning.chunk_bytes / (problem.a_bytes() * widest), most)
          : BlockCutter(problem, rates, delivery, m).best(most);

  std::vector<Chunk> chunks;
  std::vector<double> clocks(delivery.queues);
  for (int block = 0; block < std::ssize(ends); ++block) {
    const int32_t row = block > 0 ? ends[block - 1] : 0;
    const bool inner = block > 0 && block + 1 < std::ssize(ends);
    for (const int owner : owners) {
      const Rect& shard = shards[owner];
      double& clock =
          clocks[delivery.pulled ? queue_of_peer(receiver, owner, ranks, delivery.queues)
                                 : (owner + ranks - receiver - 1) % ranks % delivery.queues];
      const int64_t width =
          round_up<int64_t>(ceil_div<int64_t>(shard.columns, inner ? 1 : slices), kSliceAlignment);
      for (int64_t column = shard.column; column < shard.column_end(); column += width) {
        const Rect rect = shard.intersection({shard.row + row, ends[block] - row, column, width});
        clock += rates.chunk_seconds +
                 static_cast<double>(rect.area() * problem.a_bytes()) / rates.link_bytes_per_second;
        const bool shares = delivery.shares_signals() && inner && owner != owners.back();
        chunks.push_back({rect, owner, clock, shares});
      }
    }
  }
  std::ranges::stable_sort(chunks, {}, &Chunk::arrival);
  return chunks;
}

}  // namespace ferry
