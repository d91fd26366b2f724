// A tile needs a piece of every rank's columns, so each block of rows costs a copy for every peer,
// and blocks should be few. But a block's tiles cannot end before it has landed. So the rows are
// cut from the end, in whole waves of tiles. Given how long the GEMM may run on after the last
// byte, each block has as many waves as that leaves time for. Where not even one more fits, that
// wave follows its pieces along K as they arrive, if they come in that order. The time after the
// last byte is searched for: less of it takes more chunks.
//
// Every rank walks K in the same order, so all get the same bits.
#include "runtime/plan/cut/k_chunks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "runtime/plan/plan.hpp"

namespace ferry {
namespace {

constexpr double kUnsignalledShare = 0.5;  // of a chunk's fixed cost, for a copy with no signal
// A rank picks its tile later, by these chunks. It may be this share as wide as the best, and then
// loses kNarrowingLoss of what it is narrower by: 128 x 128 was 15% behind 128 x 256 on an H200.
constexpr std::array kTileWidths{1.0, 0.875, 0.75, 0.625, 0.5, 0.25};
constexpr double kNarrowingLoss = 0.3;

// A rectangle of the receiver's A, in rows counted from its first. It may span several owners.
struct Span {
  Rect rect;
  bool shares_next_signal = false;
};

class BlockCutter {
 public:
  // `pieces` are the peers' shards, in the order of K if a wave can follow them.
  BlockCutter(const GemmProblem& problem, const Rates& rates, const Delivery& delivery,
              std::span<const Rect> pieces, int blocks)
      : m_(pieces.front().rows),
        k_(problem.k.size),
        step_(slice_alignment(problem.a_dtype)),
        narrowest_(narrowest_slice(problem.a_dtype)),
        follows_(problem.tuning.k_slices == 0 &&
                 (problem.ranks == 2 || (delivery.pulled && delivery.queues == 1))),
        shares_(delivery.shares_signals()),
        slices_(follows_ && !rates.row_by_row),
        budget_(blocks),
        pieces_(pieces.begin(), pieces.end()),
        chunk_(rates.chunk_seconds),
        element_(static_cast<double>(problem.a_bytes()) / rates.link_bytes_per_second),
        widest_tile_(rates.tile_seconds_per_k * problem.k.size),
        row_gemm_(2.0 * std::max(problem.n.size, 1) * problem.k.size / rates.gemm_flops) {
    if (follows_) return;
    // One piece stands for all that a queue carries. It is the same for every receiver, as the
    // ranks of a ring must agree on the blocks.
    const int copies = ceil_div(problem.ranks - 1, delivery.queues);
    pieces_ = {{0, m_, 0, k_}};
    chunk_ *= copies;
    element_ *= 1.0 * copies * problem.k.largest() / problem.k.size;
  }

  // In order of arrival.
  std::vector<Span> search() {
    std::vector<Span> best;
    double least = std::numeric_limits<double>::infinity();
    for (const double width : kTileWidths) {
      tile_ = widest_tile_ * width * (1 + kNarrowingLoss * (1 - width));
      wave_rows_ = widest_tile_ * width / row_gemm_;
      for (double slack = std::max(chunk_, tile_ / 32); work(0, 0) < least; slack *= 1.5) {
        if (const double seconds = cut(slack); seconds < least) {
          least = seconds;
          best.assign(spans_.rbegin(), spans_.rend());
        }
        if (slack > work(0, 0)) break;
      }
    }
    return best;
  }

 private:
  // One of the speeds that the plan must suit.
  struct Link {
    double element;        // seconds for each
    double tail;           // that the GEMM may run on after the last byte
    double needed = 0;     // of that, by the chunks so far
    double later = 0;      // that those take to arrive
    double signalled = 0;  // the same, as of the signal that the next copy might share
  };

  // What the GEMM has left to do when the first tile of this row is at this column.
  double work(int64_t row, int64_t column) const {
    const double waves = std::ceil(static_cast<double>(m_ - row) / wave_rows_);
    return tile_ * (waves - static_cast<double>(column) / static_cast<double>(k_));
  }

  // What is left after the next copy, or after the signal that it would share.
  double time(double Link::*since) const {
    const auto left = [&](const Link& link) {
      return std::max(link.tail, link.needed) + link.*since;
    };
    return std::min(left(links_.front()), left(links_.back()));
  }

  // The first row of tiles that so many last waves cover.
  int64_t first_row(double waves) const {
    const double row = std::max(static_cast<double>(m_) - waves * wave_rows_, 0.0);
    return round_up<int64_t>(static_cast<int64_t>(std::ceil(row)), kRowGranule);
  }

  // Returns when the call would end.
  double cut(double slack) {
    spans_.clear();
    spare_ = budget_ - 1;
    int64_t elements = 0;
    for (const Rect& piece : pieces_) elements += piece.area();
    for (size_t j = 0; j < links_.size(); ++j) {
      const double element = element_ * kLinkSlowness[j];
      links_[j] = {element,
                   slack + std::max(work(0, 0) - element * static_cast<double>(elements), 0.0)};
    }
    for (int64_t end = m_; end > 0;) {
      const int64_t next = (end - 1) / kRowGranule * kRowGranule;
      const double waves =
          std::max(std::floor(time(&Link::later) / tile_), std::round(work(next, 0) / tile_));
      const int64_t begin = spare_ > 0 ? std::min(first_row(waves), next) : 0;
      if (begin > 0) --spare_;  // for the rows before it
      cut_block(begin, std::exchange(end, begin) - begin);
    }
    double seconds = 0;
    for (const Link& link : links_) seconds += std::max(link.later + link.needed, work(0, 0));
    // A chunk takes the processor's time too, even where the link has plenty.
    return seconds / links_.size() + chunk_ / 4 * static_cast<double>(spans_.size());
  }

  // Each chunk starts where the first wave must have got to by the time that it lands.
  void cut_block(int64_t row, int64_t rows) {
    for (auto piece = pieces_.rbegin(); piece != pieces_.rend(); ++piece) {
      Rect rest{row, rows, piece->column, piece->columns};
      const bool shares =
          shares_ && piece != pieces_.rbegin() && work(row, rest.column) <= time(&Link::signalled);
      while (!shares && slices_ && spare_ > 0 && rest.columns >= 2 * narrowest_) {
        const double late = work(row, rest.column) - time(&Link::later);
        if (late < chunk_) break;
        const auto wanted =
            static_cast<int64_t>(std::min(late / tile_, 1.0) * static_cast<double>(k_));
        const int64_t kept = round_up<int64_t>(
            std::clamp<int64_t>(wanted, narrowest_, rest.columns - narrowest_), step_);
        add({{row, rows, rest.column + kept, rest.columns - kept}});
        rest.columns = kept;
        --spare_;
      }
      add({rest, shares});
    }
  }

  void add(const Span& span) {
    for (Link& link : links_) {
      if (!span.shares_next_signal) link.signalled = link.later;
      link.needed = std::max(link.needed, work(span.rect.row, span.rect.column) - link.signalled);
      link.later += static_cast<double>(span.rect.area()) * link.element +
                    chunk_ * (span.shares_next_signal ? kUnsignalledShare : 1);
    }
    spans_.push_back(span);
  }

  int64_t m_, k_;
  int64_t step_, narrowest_;  // of slices
  bool follows_, shares_, slices_;
  int budget_;  // copies from one peer
  std::vector<Rect> pieces_;
  double chunk_, element_, widest_tile_, row_gemm_;  // seconds

  double tile_ = 0, wave_rows_ = 0;
  int spare_ = 0;
  std::array<Link, kLinkSlowness.size()> links_{};
  std::vector<Span> spans_;  // last first
};

std::vector<Span> even_blocks(int64_t m, int64_t k, int64_t wanted_rows, int most) {
  int64_t rows = std::max(wanted_rows, ceil_div<int64_t>(m, most));
  if (rows > kRowGranule) rows = round_up<int64_t>(std::min(rows, m), kRowGranule);
  std::vector<Span> spans;
  for (int64_t row = 0; row < m; row += rows)
    spans.push_back({{row, std::min(rows, m - row), 0, k}});
  return spans;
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
  std::vector<Rect> pieces(owners.size());
  std::ranges::transform(owners, pieces.begin(), [&](int owner) { return shards[owner]; });

  const int budget = kMaxChunks / (ranks - 1);
  const int slices = std::clamp(tuning.k_slices, 1, budget), blocks = budget - slices + 1;
  const int64_t rows = tuning.chunk_bytes / (problem.a_bytes() * problem.k.largest());
  const std::vector<Span> spans =
      tuning.chunk_bytes != 0 ? even_blocks(pieces.front().rows, problem.k.size, rows, blocks)
                              : BlockCutter(problem, rates, delivery, pieces, blocks).search();

  std::vector<Chunk> chunks;
  std::vector<double> clocks(delivery.queues);
  for (const Span& span : spans) {
    for (const int owner : owners) {
      const Rect part = shards[owner].intersection(span.rect.shifted(shards[owner].row, 0));
      double& clock =
          clocks[delivery.pulled ? queue_of_peer(receiver, owner, ranks, delivery.queues)
                                 : (owner + ranks - receiver - 1) % ranks % delivery.queues];
      const int64_t width =
          round_up<int64_t>(ceil_div<int64_t>(part.columns, &span == &spans.back() ? slices : 1),
                            slice_alignment(problem.a_dtype));
      for (int64_t column = part.column; column < part.column_end(); column += width) {
        const Rect rect = part.intersection({part.row, part.rows, column, width});
        clock += rates.chunk_seconds * (span.shares_next_signal ? kUnsignalledShare : 1) +
                 static_cast<double>(rect.area() * problem.a_bytes()) / rates.link_bytes_per_second;
        chunks.push_back({rect, owner, clock, span.shares_next_signal});
      }
    }
  }
  std::ranges::stable_sort(chunks, {}, &Chunk::arrival);
  return chunks;
}

}  // namespace ferry
