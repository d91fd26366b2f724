// Where each thread of the GEMM finds its data, in memory and in LDS. Plain index arithmetic, so
// that a host test can hold it against each target's bank rules.
//
// A piece is 16 consecutive bytes, the unit of every wide access. For one K step, LDS
// holds a panel of A and a panel of B. A panel has one 128-byte line for each row of A or column of
// C. The 8 pieces of a line are permuted, so no padding is needed.
#pragma once

#include <bit>

#include "ferry/detail/portable.hpp"

namespace ferry::rocm {

inline constexpr int kWaveLanes = 64;
inline constexpr int kPiece = 8;  // elements, if they have 2 bytes
inline constexpr int kPieceBytes = 16;
inline constexpr int kLineBytes = 128;
inline constexpr int kStepK = kLineBytes / 2;  // terms, if they have 2 bytes
inline constexpr int kFragmentLines = 16;  // a fragment is 16 lines by half a step: a piece a lane
inline constexpr int kBlockColumns = 64;   // of which each wave has two fragments
inline constexpr int kLongestSide = 256;   // of a tile

// The maps below count terms of 2 bytes, each of which may as well be two of FP8.
FERRY_HD constexpr int step_terms(int element_bytes) { return kLineBytes / element_bytes; }

// A workgroup is two waves wide, and 2 or 4 high: one or two on each SIMD.
inline constexpr int kStagingThreads = 256, kDirectThreads = 512;
FERRY_HD constexpr int wave_row(int thread) { return thread / kWaveLanes / 2; }
FERRY_HD constexpr int wave_column(int thread) { return thread / kWaveLanes % 2; }

// Waves take fragments in turn, so where a sum lies does not depend on the tile's size. These are
// the rows and the columns that one fragment of every wave covers.
FERRY_HD constexpr int band_rows(int threads) { return threads / kWaveLanes / 2 * kFragmentLines; }
inline constexpr int kBandColumns = 2 * kFragmentLines;

// A tile may end in half a block, of which each wave has one fragment.
FERRY_HD constexpr bool is_unpaired(int fragment, int tile_columns) {
  return fragment % 2 == 0 && (fragment + 1) * kBandColumns == tile_columns;
}

// Where this byte of `line` lies in a panel. Line bits 0 to 3 spread a fragment read
// over the banks, on 32 banks and on 64; bits 2, 3 and 5 spread a transposing write.
FERRY_HD constexpr int panel_offset(int line, int byte) {
  const int swizzle = (line & 1) ^ (line >> 1 & 1) * 4 ^ (line >> 2 & 1) * 2 ^ (line >> 3 & 1) * 3 ^
                      (line >> 5 & 1) * 4;
  return line * kLineBytes + (byte ^ swizzle * kPieceBytes);
}

// panel_offset() of the sum of two positions that share no bit, from the offset of each. With a
// constant `step`, most of it becomes an instruction's immediate offset and needs no register.
FERRY_HD constexpr int add_offsets(int base, int step) {
  return (base ^ step % kLineBytes) + step / kLineBytes * kLineBytes;
}

// An MFMA leaves a lane 4 neighbouring lines of B. Columns are dealt to lines so that two
// neighbouring fragments leave it 8 neighbouring columns: a whole piece of C.
FERRY_HD constexpr int line_of_column(int column) {
  return (column & ~0b11100) | (column & 0b11000) >> 1 | (column & 0b00100) << 2;
}

FERRY_HD constexpr int column_of_line(int line) { return line_of_column(line_of_column(line)); }

// Where the epilogue takes several products, their Bs take turns at the blocks of a panel, so that
// a lane has the same columns of each. These give a panel's column its product, and its column
// there.
FERRY_HD constexpr int product_of(int column, int products) {
  return column / kBlockColumns % products;
}
FERRY_HD constexpr int column_in_product(int column, int products) {
  if (products == 1) return column;
  return column / kBlockColumns / products * kBlockColumns + column % kBlockColumns;
}

// The thread's row of C within each band.
FERRY_HD constexpr int first_row(int thread) {
  return wave_row(thread) * kFragmentLines + thread % kFragmentLines;
}

// The first of the thread's columns within a block: of 8, or of 4 in half a block.
FERRY_HD constexpr int first_column(int thread, bool unpaired) {
  return wave_column(thread) * (unpaired ? kPiece / 2 : kBandColumns) +
         thread % kWaveLanes / kFragmentLines * kPiece;
}

// Where a thread reads half a step of a fragment: what its wave adds to the line, and what the
// fragment's number does.
FERRY_HD constexpr int fragment_offset(int thread, int wave_line, int line, int half) {
  const int lane = thread % kWaveLanes;
  return add_offsets(
      panel_offset(wave_line + lane % kFragmentLines, lane / kFragmentLines * kPieceBytes),
      panel_offset(line, half * kLineBytes / 2));
}

FERRY_HD constexpr int offset_in_a(int thread, int threads, int fragment, int half) {
  return fragment_offset(thread, wave_row(thread) * kFragmentLines, fragment * band_rows(threads),
                         half);
}

FERRY_HD constexpr int offset_in_b(int thread, int fragment, bool unpaired, int half) {
  return fragment_offset(thread, wave_column(thread) * (unpaired ? kFragmentLines : kBandColumns),
                         fragment / 2 * kBlockColumns + fragment % 2 * kFragmentLines, half);
}

// Loads that go straight to LDS cannot transpose. So there B as [K, N] has a line for each term of
// each block, and reads transpose it.
FERRY_HD constexpr int block_offset(int k, int byte) {
  return k * kLineBytes + (byte ^ (k >> 1 & 1) * kLineBytes / 2);
}

// Sixteen lanes each name four columns of one term, and each gets four terms of one column. The
// whole step has four such quarters.
FERRY_HD constexpr int transposed_offset_in_b(int thread, int fragment, bool unpaired,
                                              int quarter) {
  const int lane = thread % kWaveLanes;
  const int column =
      wave_column(thread) * (unpaired ? kPiece / 2 : kBandColumns) + lane % 4 * kPiece;
  const int k = lane / kFragmentLines * kPiece + lane / 4 % 4;
  return block_offset(k, 2 * column) + fragment % 2 * kPiece +
         (fragment / 2 * kStepK + quarter / 2 * kStepK / 2 + quarter % 2 * 4) * kLineBytes;
}

// A thread's share in copying a panel. `outer` counts rows of A, or columns of C. Load i starts at
// (outer(thread, i), k(thread, i)). Eight neighbouring threads always load 128 neighbouring bytes.

// Through registers, for A and for B as [N, K]: each piece is stored as it was loaded.
template <int Lines, bool IsB>
struct AlongK {
  static constexpr bool kTransposes = false;
  static constexpr int kLines = Lines, kLoadLines = kStagingThreads / 8;
  static constexpr int kLoads = Lines / kLoadLines;
  static constexpr int kStores = kLoads, kStoreBytes = kPieceBytes;

  FERRY_HD static constexpr int outer(int thread, int i) { return thread / 8 + i * kLoadLines; }
  FERRY_HD static constexpr int k(int thread, int) { return thread % 8 * kPiece; }
  FERRY_HD static constexpr int store_offset(int thread, int store) {
    const int line = IsB ? line_of_column(outer(thread, 0)) : outer(thread, 0);
    return add_offsets(panel_offset(line, k(thread, 0) * 2), panel_offset(store * kLoadLines, 0));
  }
};

// Through registers, for B as [K, N]: a thread loads kLoads terms of 8 columns, and stores each
// column. The panel is as wide as the next power of two.
template <int Lines>
struct AlongN {
  static constexpr bool kTransposes = true;
  static constexpr int kLines = std::bit_ceil(unsigned{Lines});
  static constexpr int kLoads = kLines * kStepK / kPiece / kStagingThreads;
  static constexpr int kStores = kPiece, kStoreBytes = kLoads * 2;
  static constexpr int kBlocksK = kStepK / kLoads;

  FERRY_HD static constexpr int outer(int thread, int) {
    return (thread / 8 / kBlocksK * 8 + thread % 8) * kPiece;
  }
  FERRY_HD static constexpr int k(int thread, int i) { return thread / 8 % kBlocksK * kLoads + i; }
  FERRY_HD static constexpr int store_offset(int thread, int store) {
    return add_offsets(panel_offset(line_of_column(outer(thread, 0)), k(thread, 0) * 2),
                       panel_offset(line_of_column(store), 0));
  }
};

// Straight to LDS. Load i of thread t lands at piece i * kDirectThreads + t of the panel, so the
// permutations decide what it loads.
template <int Lines, bool IsB, bool Transposes>
struct Direct {
  static constexpr bool kTransposes = Transposes;
  static constexpr int kLoadLines = kDirectThreads / 8;
  static constexpr int kLoads = ceil_div(Lines, kLoadLines), kLines = kLoads * kLoadLines;

  FERRY_HD static constexpr int outer(int thread, int i) {
    if (Transposes) return i * kBlockColumns + element(thread);
    return i * kLoadLines + (IsB ? column_of_line(thread / 8) : thread / 8);
  }
  FERRY_HD static constexpr int k(int thread, int) {
    return Transposes ? thread / 8 : element(thread);
  }

 private:
  FERRY_HD static constexpr int element(int thread) {
    const int line = thread / 8, byte = thread % 8 * kPieceBytes;
    return (Transposes ? block_offset(line, byte) : panel_offset(line, byte)) % kLineBytes / 2;
  }
};

// A band's scales for some steps lie in LDS as a word for each thread, which that thread loads: the
// scale of its own row, for one of those steps.
inline constexpr int kTableSteps = 2 * kWaveLanes / kFragmentLines;
inline constexpr int kTableStepBytes = kFragmentLines * 4;
FERRY_HD constexpr int step_in_table(int thread) { return thread / kFragmentLines % kTableSteps; }

// Where the thread finds its row's scale for the first of them.
FERRY_HD constexpr int offset_in_table(int thread) {
  return thread * 4 - step_in_table(thread) * kTableStepBytes;
}

// Workgroups are dealt to XCDs in turn, and each XCD has its own L2. This numbers the workers so
// that those of one XCD are consecutive, and take neighbouring tiles. It is one-to-one for any
// `xcds`, so a wrong guess costs only speed.
FERRY_HD constexpr int worker_of(int workgroup, int workgroups, int xcds) {
  const int xcd = workgroup % xcds;
  return xcd * (workgroups / xcds) + lesser(xcd, workgroups % xcds) + workgroup / xcds;
}

}  // namespace ferry::rocm
