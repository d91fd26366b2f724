// Each chunk costs the link a few microseconds, so chunks should be few; but the GEMM cannot start
// on a chunk until all of it has landed. So a queue is cut from its end. Given how long the GEMM
// may run on after the last byte, each chunk is as large as still leaves time for the waves of
// tiles from there on. Where not even one more wave fits, that wave's rows come in slices along K,
// so its tiles are under way while they arrive. Chunks thus shrink towards the end where the link
// is the slower, and towards the start where the GEMM is.
//
// The time after the last byte is searched for: less of it takes more chunks.
#include "runtime/plan/cut/row_chunks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "runtime/plan/cut/waves.hpp"

namespace ferry {
namespace {

// Waves that end with a chunk leave some workers idle, or take a narrower tile.
constexpr double kWaveSlowness = 1.02;
constexpr int32_t kReuseRows = 128;  // as in a GemmKernel, but equal on every rank

constexpr double kSlackRatio = 1.6;

// Visits ever larger slacks from this one on, while they are wanted.
void climb(double slack, const auto& wanted, const auto& visit) {
  while (wanted(slack)) {
    visit(slack);
    slack *= kSlackRatio;
  }
}

// Rows of the queue, which are counted through its shards in their order, and columns of them.
struct RowBlock {
  int32_t begin, end;
  int32_t k_begin, k_end;
};

// The shards that come one after another on one queue.
class QueueRows {
 public:
  struct Shard {
    int owner;
    int32_t begin, end;  // among the queue's rows
    int32_t row;         // of A, at `begin`
  };

  QueueRows(std::span<const Rect> shards, int receiver, int queue, int queues) {
    const auto ranks = static_cast<int>(shards.size());
    for (int d = 1 + queue; d < ranks; d += queues) {
      const int owner = (receiver + d) % ranks;
      const auto height = static_cast<int32_t>(shards[owner].rows);
      if (height == 0) continue;
      shards_[count_++] = {owner, rows_, rows_ + height, static_cast<int32_t>(shards[owner].row)};
      rows_ += height;
    }
  }

  int32_t rows() const { return rows_; }
  std::span<const Shard> shards() const { return {shards_.data(), count_}; }

 private:
  std::array<Shard, kMaxRanks> shards_;
  size_t count_ = 0;
  int32_t rows_ = 0;
};

class QueueCutter {
 public:
  QueueCutter(const GemmProblem& problem, const Rates& rates, const QueueRows& queue, int receiver,
              const Delivery& delivery)
      : tuning_(problem.tuning),
        queue_(queue),
        delivery_(delivery),
        k_(problem.k.size),
        step_(slice_alignment(problem.a_dtype)),
        narrowest_(narrowest_slice(problem.a_dtype)),
        row_bytes_(k_ * problem.a_bytes()),
        slices_(!rates.row_by_row && tuning_.k_slices == 0 && k_ >= 2 * narrowest_),
        budget_(kMaxChunks / (problem.ranks - 1) * static_cast<int>(queue.shards().size())),
        chunk_(rates.chunk_seconds),
        row_copy_(static_cast<double>(row_bytes_) / rates.link_bytes_per_second) {
    const int32_t m = problem.m.size;
    const double row_gemm = 2.0 * std::max(problem.n.count(receiver), 1) * k_ / rates.gemm_flops;
    // Each of this queue's rows stands for its share of the other queues' too.
    weight_ = static_cast<double>(m - problem.m.count(receiver)) / queue.rows();
    const double widest = rates.tile_seconds_per_k * k_;
    const double wave_rows = std::min<double>(widest / row_gemm, round_up(m, kRowGranule));
    wave_rows_ = std::max(static_cast<int32_t>(wave_rows / weight_) / kRowGranule, 1) * kRowGranule;
    wave_ = kWaveSlowness * row_gemm * std::min(wave_rows_, queue.rows()) * weight_;
    wave_ =
        std::max(wave_, kWaveSlowness * row_gemm * std::max<double>(wave_rows, kRowGranule) / 2);
    tile_ = std::min(wave_, widest);
    gemm_ = row_gemm * m;
    row_gemm_ = row_gemm * weight_;
  }

  // First for both speeds of the link alike; then with less for the slow one, or more for the fast.
  CutLimits search() {
    CutLimits best;
    if (tuning_.chunk_bytes != 0) return best;
    double least = std::numeric_limits<double>::infinity();
    const auto try_with = [&](const CutLimits& limits) {
      if (const double cost = cut(limits); cost < least) {
        least = cost;
        best = limits;
      }
    };
    const double low = std::max(chunk_, tile_ / 12), high = low + 2 * need(queue_.rows());
    const auto worthwhile = [&](double slack) { return slack < std::min(high, low + 2 * least); };
    climb(low, worthwhile, [&](double slack) {
      try_with({{slack, slack}});
      if (wave_rows_ > 2 * kReuseRows) return;
      for (const int32_t lone_waves : {2, 4}) {
        if (lone_waves * wave_rows_ < queue_.rows()) try_with({{slack, slack}, lone_waves});
      }
    });
    const CutLimits alike = best;
    const auto is_less = [&](double slack) { return slack < alike.slack.back(); };
    climb(low, is_less, [&](double slow) {
      try_with({{alike.slack.front(), slow}, alike.lone_waves});
    });
    const double slow = best.slack.back();
    climb(alike.slack.front() * kSlackRatio, worthwhile, [&](double fast) {
      try_with({{fast, slow}, alike.lone_waves});
    });
    return best;
  }

  // Returns by how much the call would exceed the longer of its transfer and its GEMM.
  double cut(const CutLimits& limits) {
    lone_waves_ = limits.lone_waves;
    count_ = copies_ = 0;
    effort_ = 0;
    left_ = queue_.rows();
    shard_ = queue_.shards().size() - 1;
    for (size_t j = 0; j < links_.size(); ++j) {
      const double row = row_copy_ * kLinkSlowness[j];
      links_[j] = {.row = row,
                   .tail = limits.slack[j] + std::max(gemm_ - queue_.rows() * row, 0.0)};
    }
    if (tuning_.chunk_bytes != 0) {
      cut_as_told();
    } else {
      if (tuning_.k_slices > 1) slice_evenly(block_begin(false));
      while (left_ > 0) step();
    }

    // A chunk takes the processor's time too, even where the link has plenty.
    double cost = kEffortWeight * effort_ + copies_ * chunk_ / 4;
    for (const Link& link : links_) {
      const double end = std::max(link.later + link.needed, gemm_ + effort_);
      cost += (end - std::max(queue_.rows() * link.row, gemm_)) / links_.size();
    }
    return cost;
  }

  // In order of arrival. One that spans shards takes a copy for each.
  void append_to(std::vector<Chunk>& chunks) const {
    double clock = 0;
    for (size_t i = count_; i-- > 0;) {
      const RowBlock& block = blocks_[i];
      const size_t first = chunks.size();
      for (const QueueRows::Shard& shard : queue_.shards()) {
        const int32_t begin = std::max(block.begin, shard.begin);
        const int32_t rows = std::min(block.end, shard.end) - begin;
        if (rows <= 0) continue;
        const Rect rect{shard.row + begin - shard.begin, rows, block.k_begin,
                        block.k_end - block.k_begin};
        if (chunks.size() > first && delivery_.shares_signals()) {
          chunks.back().shares_next_signal = chunks.back().rect.row_end() == rect.row;
        }
        clock += chunk_ + row_copy_ * static_cast<double>(rect.area()) / k_;
        chunks.push_back({rect, shard.owner, clock});
      }
    }
  }

 private:
  // One of the speeds that the plan must suit.
  struct Link {
    double row;         // seconds for each row
    double tail;        // that the GEMM may run on after the last byte
    double needed = 0;  // of that, by the chunks so far
    double later = 0;   // that those take to arrive

    double time() const { return std::max(tail, needed) + later; }  // left after the next one
  };

  const QueueRows::Shard& shard() const { return queue_.shards()[shard_]; }
  int32_t done() const { return queue_.rows() - left_; }
  double least_time() const { return std::min(links_.front().time(), links_.back().time()); }

  bool paired() const { return done() / wave_rows_ >= lone_waves_; }

  // What the GEMM takes for so many of the queue's last rows.
  double need(int32_t rows) const { return effort_ + wave_ * ceil_div(rows, wave_rows_); }

  // Copies that may still be made beyond one for each shard.
  int spare_copies() const { return budget_ - copies_ - static_cast<int>(shard_ + 1); }

  void step() {
    if (spare_copies() <= 0) return take(shard().begin);
    const double waves =
        std::clamp<double>((least_time() - effort_) / wave_, 0, FERRY_MAX_DIMENSION);
    const int64_t fits = static_cast<int64_t>(waves) * wave_rows_ - done();
    const bool enough = fits >= std::min(paired() ? 2 * wave_rows_ : 1, left_);
    if (enough && fits >= left_ - shard().begin) return take(whole_shards(fits));
    if (enough && fits >= kRowGranule) {
      // The rest of the shard goes in chunks of about one size.
      const int32_t rest = left_ - shard().begin, most = static_cast<int32_t>(fits);
      const int32_t even = round_up(done() + ceil_div(rest, ceil_div(rest, most)), wave_rows_);
      const int32_t begin = on_granule(left_ - std::min(even - done(), most));
      if (begin < left_) return take(begin);
    }
    slices_ ? slice(block_begin(!delivery_.ring)) : take(block_begin(false));
  }

  // The first row of as many shards as have at most `rows`.
  int32_t whole_shards(int64_t rows) const {
    size_t first = shard_;
    while (first > 0 && left_ - queue_.shards()[first - 1].begin <= rows) --first;
    return queue_.shards()[first].begin;
  }

  // The next row of the current shard at which a row of tiles starts, and which leaves no sliver.
  int32_t on_granule(int32_t row) const {
    const int32_t offset = shard().row - shard().begin;
    const int32_t edge = round_up(row + offset, kRowGranule) - offset;
    return edge - shard().begin < kRowGranule / 2 ? shard().begin : edge;
  }

  // Of the rows that complete a wave, or a pair. They end with a shard if the next may then come
  // whole.
  int32_t block_begin(bool spans) const {
    const int32_t rest = (paired() ? 2 : 1) * wave_rows_ - done() % wave_rows_;
    const int32_t wanted = left_ - (rest < kRowGranule ? rest + wave_rows_ : rest);
    if (wanted > shard().begin) {
      const int32_t edge = on_granule(wanted);
      return edge < left_ ? edge : wanted;
    }
    size_t first = shard_;
    for (; spans && first > 0; --first) {
      const int32_t begin = queue_.shards()[first].begin;
      const double time = least_time() + (left_ - begin) * links_.front().row;
      const bool enough = wave_rows_ > 2 * kRowGranule && time >= need(queue_.rows() - begin + 1);
      if (enough || queue_.shards()[first - 1].begin < wanted) break;
    }
    return queue_.shards()[first].begin;
  }

  // How many shards have rows from `begin` up to those that are cut.
  int shards_from(int32_t begin) const {
    size_t first = shard_;
    while (queue_.shards()[first].begin > begin) --first;
    return static_cast<int>(shard_ - first + 1);
  }

  // Each slice starts where the tiles must have got to by the time that it lands.
  void slice(int32_t begin) {
    const double work = need(queue_.rows() - begin);
    const int copies = shards_from(begin);
    int32_t k_end = k_;
    while (k_end >= 2 * narrowest_ && spare_copies() > copies) {
      const double share = std::min((work - least_time()) / tile_, 1.0);
      if (share * tile_ < copies * chunk_) break;
      const int32_t wanted = static_cast<int32_t>(share * k_) + step_ - 1;
      const int32_t k_begin = std::clamp(wanted, narrowest_, k_end - narrowest_) / step_ * step_;
      add({begin, left_, k_begin, k_end});
      k_end = k_begin;
    }
    take(begin, k_end);
  }

  void slice_evenly(int32_t begin) {
    const int64_t steps = ceil_div(k_, step_);
    const auto slices = std::min<int64_t>({tuning_.k_slices, steps, spare_copies()});
    int32_t k_end = k_;
    for (int64_t slice = slices - 1; slice > 0; --slice) {
      const auto k_begin = static_cast<int32_t>(steps * slice / slices * step_);
      add({begin, left_, k_begin, std::exchange(k_end, k_begin)});
    }
    take(begin, k_end);
  }

  // Chunks are counted from a shard's first row, and grow if there would be too many.
  void cut_as_told() {
    int64_t wanted = std::clamp<int64_t>(tuning_.chunk_bytes / row_bytes_, 1, left_);
    if (wanted > kRowGranule && wanted < left_) wanted -= wanted % kRowGranule;
    while (left_ > 0) {
      const int32_t first = shard().begin;
      const int32_t most = spare_copies() / static_cast<int>(shard_ + 1) + 1;
      const auto rows = std::max(static_cast<int32_t>(wanted), ceil_div(left_ - first, most));
      const int32_t begin = first + (left_ - first - 1) / rows * rows;
      done() == 0 ? slice_evenly(begin) : take(begin);
    }
  }

  void take(int32_t begin) { take(begin, k_); }

  // Cuts off all that is left of the rows from `begin` on.
  void take(int32_t begin, int32_t k_end) {
    add({begin, left_, 0, k_end});
    const int32_t rows = left_ - begin;
    // Strips within one wave share B, and the rank's own rows may join the first.
    const int32_t height = std::max(rows, begin == 0 ? wave_rows_ : wave_rows_ / 2);
    effort_ += rows * row_gemm_ * (reread_factor(kReuseRows, height) - 1);
    left_ = begin;
    while (shard_ > 0 && shard().begin >= left_) --shard_;
  }

  void add(const RowBlock& block) {
    const int copies = shards_from(block.begin);
    const double work = need(queue_.rows() - block.begin) - tile_ * block.k_begin / k_;
    const double rows = 1.0 * (block.end - block.begin) * (block.k_end - block.k_begin) / k_;
    for (Link& link : links_) {
      link.needed = std::max(link.needed, work - link.later);
      link.later += rows * link.row + copies * chunk_;
    }
    copies_ += copies;
    blocks_[count_++] = block;
  }

  const Tuning& tuning_;
  const QueueRows& queue_;
  const Delivery& delivery_;
  int32_t k_;
  int32_t step_, narrowest_;  // of slices
  int64_t row_bytes_;
  bool slices_;
  int budget_;                                 // copies
  double chunk_, row_copy_, row_gemm_, gemm_;  // seconds
  double weight_;
  int32_t wave_rows_;  // of the queue, that one wave of tiles covers
  double wave_, tile_;

  int32_t lone_waves_ = 0;
  std::array<Link, kLinkSlowness.size()> links_{};
  std::array<RowBlock, kMaxChunks> blocks_;  // last first
  size_t count_ = 0;
  int copies_ = 0;
  double effort_ = 0;  // that short strips add
  int32_t left_ = 0;   // rows not yet cut
  size_t shard_ = 0;   // which has the last of those
};

}  // namespace

RowCutter::RowCutter(const GemmProblem& problem, const Rates& rates, std::span<const Rect> shards,
                     const Delivery& delivery)
    : problem_(problem), rates_(rates), shards_(shards), delivery_(delivery) {
  // The rank with the most columns decides for all.
  const std::vector<int32_t>& widths = problem.n.counts;
  const auto receiver = static_cast<int>(std::ranges::max_element(widths) - widths.begin());
  for (int index = 0; index < delivery.queues; ++index) {
    const QueueRows queue(shards, receiver, index, delivery.queues);
    if (queue.rows() == 0) continue;
    limits_ = QueueCutter(problem, rates, queue, receiver, delivery).search();
    break;
  }
}

std::vector<Chunk> RowCutter::cut(int receiver) const {
  std::vector<Chunk> chunks;
  chunks.reserve(kMaxChunks / 4);
  for (int index = 0; index < delivery_.queues; ++index) {
    const QueueRows queue(shards_, receiver, index, delivery_.queues);
    if (queue.rows() == 0) continue;
    QueueCutter cutter(problem_, rates_, queue, receiver, delivery_);
    cutter.cut(limits_);
    cutter.append_to(chunks);
  }
  if (delivery_.queues > 1) std::ranges::stable_sort(chunks, {}, &Chunk::arrival);
  return chunks;
}

}  // namespace ferry
