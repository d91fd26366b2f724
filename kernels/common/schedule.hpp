// The GEMM's half of a plan: the order of its tiles, what each waits for, and what it publishes.
// The planner, the checker, the cost model and every kernel read it through the functions here.
// It travels as a kernel argument, so a captured graph owns its copy.
#pragma once

#include "ferry/detail/control.hpp"
#include "ferry/detail/wait.hpp"

namespace ferry {

inline constexpr int kMaxStrips = kMaxChunks + 4;
inline constexpr int64_t kMaxTiles = 1 << 30;
inline constexpr int kMaxPairs = FERRY_MAX_PAIRS;

// Rows of C whose tiles come together in the order. Tiles start at `begin`; the last may be short.
struct Strip {
  int32_t begin, end;
};

// Tiles of these rows, which include those of chunk c, await round signal c before they read
// column `k_begin` of A.
struct Arrival {
  int32_t row_begin, row_end;
  int32_t k_begin;
};

struct Schedule {
  int32_t m, n, k;  // of this rank's own product
  // The n columns are those of each pair of a B and a C in turn, and this many follow pair p. No
  // tile has columns of two pairs.
  int32_t columns_after[kMaxPairs];
  int32_t tile_m, tile_n;
  int32_t group_m;       // rows of tiles walked together, a column at a time, to reuse B
  int32_t first_column;  // a column of tiles: each group starts there, and wraps round to 0
  // These rows are read from the rank's own input, and all others from the gathered copy.
  // No tile crosses either bound, unless `mixes_rows` is set.
  int32_t input_begin, input_end;
  int32_t strip_count, chunk_count, output_chunk_count;
  Strip strips[kMaxStrips];
  Arrival chunks[kMaxChunks];
  // Output chunk d is the tiles from number output_chunk_ends[d - 1], or 0, up to
  // output_chunk_ends[d]. They form a rectangle of C, which is sent once all are stored. Later
  // tiles are not sent.
  int32_t output_chunk_ends[kMaxOutputChunks];
  // For a GEMM that reaches its peers itself: rank r has the rows, or the columns of A, from
  // edges[r] up to edges[r + 1]. No tile crosses an edge between rows.
  int32_t edges[kMaxRanks + 1];
  // If above 1, each of the tiles that whole waves leave over may be split along K among this many
  // workers. They are the last, or precede the last wave if ends_in_slices().
  int32_t k_parts;
  bool mixes_rows;
  bool in_order;  // every tile must add its terms from the first on, whatever its place
};

// A tile may write only rows x columns of C: the rows that follow can belong to another tile.
struct Tile {
  int32_t row, rows;
  int32_t column, columns;
  bool from_input;  // its first row is
};

FERRY_HD bool is_input(const Schedule& schedule, int32_t row) {
  return row >= schedule.input_begin && row < schedule.input_end;
}

FERRY_HD int32_t width_of_pair(const Schedule& s, int pair) {
  return (pair == 0 ? s.n : s.columns_after[pair - 1]) - s.columns_after[pair];
}

struct PairColumn {
  int pair;
  int32_t column;  // of its own B and C
};

// For a column below n.
FERRY_HD PairColumn locate(const Schedule& s, int32_t column) {
  PairColumn found{0, column};
  for (int pair = 1; pair < kMaxPairs; ++pair) {
    const int32_t begin = s.n - s.columns_after[pair - 1];
    if (column >= begin) found = {pair, column - begin};
  }
  return found;
}

// How many columns of tiles there are, if they have this width.
FERRY_HD int32_t tiles_across(const Schedule& s, int32_t tile_n) {
  int32_t tiles = 0;
  FERRY_ROLLED
  for (int32_t pair = 0, left = s.n; left > 0; left = s.columns_after[pair++]) {
    tiles += ceil_div(left - s.columns_after[pair], tile_n);
  }
  return tiles;
}

FERRY_HD int64_t tiles_in(const Schedule& schedule, const Strip& strip) {
  return int64_t{ceil_div(strip.end - strip.begin, schedule.tile_m)} *
         tiles_across(schedule, schedule.tile_n);
}

FERRY_HD int64_t tile_count(const Schedule& schedule) {
  int64_t count = 0;
  for (int i = 0; i < schedule.strip_count; ++i) count += tiles_in(schedule, schedule.strips[i]);
  return count;
}

// Where the tile of each number lies.
class TileOrder {
 public:
  FERRY_HD explicit TileOrder(const Schedule& schedule) : schedule_(schedule) {}

  // Returns false past the last tile. It is quickest if `index` goes up from call to call.
  FERRY_HD bool find(int32_t index, Tile& tile) {
    const Schedule& s = schedule_;
    const int32_t columns = tiles_across(s, s.tile_n);
    if (index < first_) strip_ = first_ = 0;
    Strip strip{};
    int32_t tile_rows = 0;
    for (;; ++strip_, first_ += tile_rows * columns) {
      if (strip_ == s.strip_count) return false;
      strip = s.strips[strip_];
      tile_rows = ceil_div(strip.end - strip.begin, s.tile_m);
      if (index - first_ < tile_rows * columns) break;
    }

    const int32_t full_height = lesser(s.group_m, tile_rows);
    const int32_t per_group = full_height * columns;
    const int32_t group = index - first_ < per_group ? 0 : (index - first_) / per_group;
    const int32_t top = group * full_height, within = index - first_ - group * per_group;
    const int32_t height = lesser(full_height, tile_rows - top);  // the last group may be short

    tile.row = strip.begin + (top + within % height) * s.tile_m;
    tile.rows = lesser(s.tile_m, strip.end - tile.row);
    const int32_t column = within / height + s.first_column;
    place_across(column < columns ? column : column - columns, tile);
    tile.from_input = is_input(s, tile.row);
    return true;
  }

 private:
  // Gives the tile the columns of this column of tiles.
  FERRY_HD void place_across(int32_t across, Tile& tile) const {
    const Schedule& s = schedule_;
    int32_t begin = 0, end = s.n - s.columns_after[0];
    FERRY_ROLLED
    for (int pair = 1; end < s.n; end = s.n - s.columns_after[pair++]) {
      const int32_t tiles = ceil_div(end - begin, s.tile_n);
      if (across < tiles) break;
      across -= tiles;
      begin = end;
    }
    tile.column = begin + across * s.tile_n;
    tile.columns = lesser(s.tile_n, end - tile.column);
  }

  const Schedule& schedule_;
  int32_t strip_ = 0;
  int32_t first_ = 0;  // the index of that strip's first tile
};

// The rank that has this row or column.
FERRY_HD int owner_of(const Schedule& schedule, int32_t position) {
  int owner = 0;
  while (schedule.edges[owner + 1] <= position) ++owner;
  return owner;
}

FERRY_HD bool ends_in_slices(const Schedule& schedule) {
  return schedule.chunk_count > 0 && schedule.chunks[schedule.chunk_count - 1].k_begin > 0;
}

FERRY_HD bool feeds(const Arrival& chunk, const Tile& tile) {
  return chunk.row_begin < tile.row + tile.rows && tile.row < chunk.row_end;
}

// Two words, as an indexed array would leave a GPU's registers.
struct ChunkSet {
  static_assert(kMaxChunks <= 128);
  uint64_t low = 0, high = 0;

  // Chunk `first` + i for each bit i of `bits`, which must not straddle the words.
  FERRY_HD static ChunkSet of(int first, uint64_t bits = 1) {
    bits <<= first % 64;
    return {first < 64 ? bits : 0, first < 64 ? 0 : bits};
  }

  FERRY_HD bool empty() const { return (low | high) == 0; }
  FERRY_HD bool contains(int c) const { return ((c < 64 ? low : high) >> c % 64 & 1) != 0; }
  FERRY_HD bool contains(const ChunkSet& other) const {
    return ((other.low & ~low) | (other.high & ~high)) == 0;
  }
  FERRY_HD void add(const ChunkSet& other) {
    low |= other.low;
    high |= other.high;
  }
};

inline ChunkSet chunks_feeding(const Schedule& schedule, const Tile& tile) {
  ChunkSet chunks;
  for (int c = 0; c < schedule.chunk_count; ++c) {
    if (feeds(schedule.chunks[c], tile)) chunks.add(ChunkSet::of(c));
  }
  return chunks;
}

}  // namespace ferry
