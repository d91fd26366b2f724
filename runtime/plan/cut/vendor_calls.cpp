// More calls hide more of the transfer, but each is a launch, reads all of B, and ends in a ragged
// wave. So the rows are cut into small pieces, each with the time at which it arrives, and dynamic
// programming joins pieces that follow each other so that the last call ends soonest. One wait and
// one call for everything is among the choices, and is what a small M gets.
//
// Sending is the same with time reversed: a piece "arrives" as long before the end as the link
// needs for it and for all that is sent after it.
#include "runtime/plan/cut/vendor_calls.hpp"

#include <algorithm>
#include <functional>
#include <limits>

#include "runtime/plan/cost/vendor_time.hpp"

namespace ferry {
namespace {

constexpr int kPieces = 32;       // of all the rows, unless the tuning gives a chunk's size
constexpr double kSlack = 1.005;  // how much later a plan may end, for the sake of fewer calls

// Of the calls for a rank's pairs.
std::vector<VendorTime> times_for(const GemmProblem& problem, const Rates& rates, int rank) {
  std::vector<VendorTime> times;
  for (const int32_t width : problem.widths_of(rank)) {
    if (width > 0) times.emplace_back(rates, width, problem.b_of(rank).columns);
  }
  return times;
}

class CallCutter {
 public:
  CallCutter(const GemmProblem& problem, const Rates& rates, int rank, int queues)
      : rates_(rates),
        chunk_bytes_(problem.tuning.chunk_bytes),
        element_bytes_(problem.moves_a() ? problem.a_bytes() : problem.c_bytes()),
        times_(times_for(problem, rates, rank)),
        clocks_(queues) {}

  void add(const Rect& rows, double arrival) {
    if (rows.area() > 0) pieces_.push_back({rows, arrival});
  }

  // Rows that cross a queue as `copies` rectangles, each `width` elements wide. They make up one in
  // `share` of all rows, and get at most `most` pieces.
  void add_moving(const Rect& rows, int queue, int copies, int64_t width, int share, int most) {
    if (rows.area() == 0) return;
    const int64_t row_bytes = element_bytes_ * width;
    int64_t height = chunk_bytes_ != 0
                         ? std::min(chunk_bytes_ / row_bytes, rows.rows)
                         : round_up<int64_t>(ceil_div<int64_t>(rows.rows, ceil_div(kPieces, share)),
                                             kRowGranule);
    height = std::max(height, ceil_div<int64_t>(rows.rows, most));
    if (height > kRowGranule) height = round_up<int64_t>(height, kRowGranule);
    double& clock = clocks_[queue];
    clock += copies * rates_.chunk_seconds;
    for (int64_t row = rows.row; row < rows.row_end(); row += height) {
      const Rect piece = rows.intersection({row, height, rows.column, rows.columns});
      clock += copies * static_cast<double>(piece.rows * row_bytes) / rates_.link_bytes_per_second;
      add(piece, clock);
    }
  }

  std::vector<Rect> calls() && {
    std::ranges::stable_sort(pieces_, {}, &Rows::arrival);
    std::vector<Rect> calls;
    for (const size_t first : best_groups()) {
      const std::vector<Rows> runs =
          joined({pieces_.begin() + static_cast<ptrdiff_t>(first), pieces_.end()});
      pieces_.resize(first);
      std::transform(runs.rbegin(), runs.rend(), std::back_inserter(calls),
                     std::mem_fn(&Rows::rect));
    }
    std::ranges::reverse(calls);
    return calls;
  }

 private:
  struct Rows {
    Rect rect;
    double arrival;
    int neighbours = 0;  // among the later pieces that best_groups() has come to
  };

  // Neighbours become one. The result is in order of arrival.
  static std::vector<Rows> joined(std::vector<Rows> pieces) {
    std::ranges::sort(pieces, {}, [](const Rows& piece) { return piece.rect.row; });
    std::vector<Rows> runs;
    for (const Rows& piece : pieces) {
      if (runs.empty() || runs.back().rect.row_end() != piece.rect.row) {
        runs.push_back(piece);
      } else {
        runs.back().rect.rows += piece.rect.rows;
        runs.back().arrival = std::max(runs.back().arrival, piece.arrival);
      }
    }
    std::ranges::stable_sort(runs, {}, &Rows::arrival);
    return runs;
  }

  // Where each group of pieces starts, from the last group to the first. A group takes a call for
  // each run of neighbours.
  std::vector<size_t> best_groups() {
    const size_t count = pieces_.size();
    std::vector<double> seconds(count * count);  // of the group from one piece up to another
    std::vector<double> ends(count + 1);         // the soonest for each number of pieces
    const auto end_of = [&](size_t first, size_t last) {
      return std::max(ends[first], pieces_[last].arrival) + seconds[last * count + first];
    };
    const auto earliest = [&](size_t last) { return chunk_bytes_ != 0 ? last : 0; };
    for (size_t last = 0; last < count; ++last) {
      const Rect& added = pieces_[last].rect;
      int runs = 0;
      int64_t rows = 0;
      ends[last + 1] = std::numeric_limits<double>::infinity();
      for (size_t first = last + 1; first-- > earliest(last);) {
        const Rect& rect = pieces_[first].rect;
        pieces_[first].neighbours +=
            rect.row == added.row_end() || rect.row_end() == added.row ? 1 : 0;
        runs += 1 - pieces_[first].neighbours;
        rows += rect.rows;
        // Each call also waits for its rows, or sets them off.
        double run = rates_.launch_seconds;
        for (const VendorTime& time : times_) run += time(rows / runs);
        seconds[last * count + first] = runs * run;
        ends[last + 1] = std::min(ends[last + 1], end_of(first, last));
      }
    }
    // Going back from the end, each group is as large as still ends in time.
    std::vector<size_t> firsts;
    double deadline = kSlack * ends[count] + rates_.launch_seconds;
    for (size_t end = count; end > 0; end = firsts.back()) {
      size_t first = earliest(end - 1);
      while (end_of(first, end - 1) > std::max(deadline, ends[end]) && first + 1 < end) ++first;
      deadline -= seconds[(end - 1) * count + first];
      firsts.push_back(first);
    }
    return firsts;
  }

  const Rates& rates_;
  int64_t chunk_bytes_, element_bytes_;
  std::vector<VendorTime> times_;
  std::vector<double> clocks_;  // by queue
  std::vector<Rows> pieces_;
};

// The calls for disjoint parts, one of which is the rank's own and does not move.
std::vector<Rect> calls_on_parts(CallCutter cutter, std::span<const Rect> parts, int rank,
                                 int queues, int most_pieces) {
  const auto ranks = static_cast<int>(parts.size());
  cutter.add(parts[rank], 0);
  for (int d = 1; d < ranks; ++d) {
    const Rect& part = parts[(rank + d) % ranks];
    cutter.add_moving(part, (d - 1) % queues, 1, part.columns, ranks, most_pieces / (ranks - 1));
  }
  return std::move(cutter).calls();
}

}  // namespace

std::vector<Rect> calls_on_arrival(const GemmProblem& problem, const Rates& rates,
                                   std::span<const Rect> shards, int rank, int queues) {
  CallCutter cutter(problem, rates, rank, queues);
  if (problem.op().a == FERRY_DIMENSION_M) {
    return calls_on_parts(std::move(cutter), shards, rank, queues, kMaxChunks);
  }
  const int peers = problem.ranks - 1;
  cutter.add_moving(problem.factor_of(rank), 0, ceil_div(peers, queues), problem.k.largest(), 1,
                    kMaxChunks / peers);
  return std::move(cutter).calls();
}

std::vector<Rect> calls_on_chunks(const GemmProblem& problem, const Rates& rates, const Rect& own,
                                  std::span<const Chunk> chunks, int rank) {
  CallCutter cutter(problem, rates, rank, 0);
  cutter.add(own, 0);
  for (const Chunk& chunk : chunks) cutter.add(chunk.rect, chunk.arrival);
  return std::move(cutter).calls();
}

std::vector<Chunk> chunks_of_calls(std::span<const Rect> calls, std::span<const Rect> shards,
                                   int rank, bool share_signals) {
  const auto ranks = static_cast<int>(shards.size());
  std::vector<Chunk> chunks;
  for (const Rect& call : calls) {
    for (int d = 1; d < ranks; ++d) {
      const int owner = (rank + d) % ranks;
      const Rect rect = call.intersection(shards[owner]);
      if (rect.area() > 0) chunks.push_back({rect, owner, 0, share_signals});
    }
    if (!chunks.empty()) chunks.back().shares_next_signal = false;
  }
  return chunks;
}

std::vector<Rect> calls_before_sending(const GemmProblem& problem, const Rates& rates,
                                       std::span<const Rect> parts, int rank, bool by_rows) {
  const int peers = problem.ranks - 1;
  CallCutter cutter(problem, rates, rank, rates.queues);
  std::vector<Rect> calls;
  if (!by_rows) {
    cutter.add_moving(problem.product_of(rank), 0, ceil_div(peers, rates.queues),
                      std::ranges::max(parts, {}, &Rect::columns).columns, 1,
                      kMaxOutputChunks / peers);
    calls = std::move(cutter).calls();
  } else {
    calls = calls_on_parts(std::move(cutter), parts, rank, rates.queues, kMaxOutputChunks);
  }
  std::ranges::reverse(calls);
  return calls;
}

VendorCall vendor_call(const GemmProblem& problem, const Rates& rates, const Place& a,
                       const Place& c, const Rect& rows, int pair) {
  Rect b = problem.b_of(c.rank);
  const std::array widths = problem.widths_of(c.rank);
  b.row += std::reduce(widths.begin(), widths.begin() + pair);
  b.rows = widths[pair];
  // The library has slow shapes, which a cut at any row meets more often than a whole product does.
  const double risk = rows.rows < problem.product_of(c.rank).rows ? 1.025 : 1;
  return {{a, {rows.row, rows.rows, b.column, b.columns}},
          {c, {rows.row, rows.rows, b.row, b.rows}},
          risk * VendorTime(rates, b.rows, b.columns)(rows.rows),
          pair};
}

}  // namespace ferry
