// Where each thread of the GEMM finds its data, in memory and in LDS. Plain index arithmetic, so
// that a host test can hold it against each target's bank rules.
//
// A piece is 16 consecutive bytes, the unit of every wide access. For one K step, LDS
// holds a panel of A and a panel of B. A panel has one 128-byte line for each row of A or column of
// C, whichever way B is stored. The 8 pieces of a line are permuted, so no padding is needed.
#pragma once

#include "ferry/detail/portable.hpp"

namespace ferry::rocm {

inline constexpr int kWaveLanes = 64;
inline constexpr int kGemmThreads = 256;  // 2 x 2 waves: one on each SIMD, with all its registers
inline constexpr int kPiece = 8;          // elements, if they have 2 bytes
inline constexpr int kPieceBytes = 16;
inline constexpr int kLineBytes = 128;     // the K step
inline constexpr int kFragmentLines = 16;  // a fragment is 16 lines by half a step: a piece a lane

template <int Rows, int Columns>
struct TileShape {
  static constexpr int kRows = Rows, kColumns = Columns;
  static constexpr int kWaveRows = Rows / 2, kWaveColumns = Columns / 2;
  static constexpr int kFragmentsA = kWaveRows / kFragmentLines;
  static constexpr int kFragmentsB = kWaveColumns / kFragmentLines;
  static constexpr int kPanelB = Rows * kLineBytes;  // its offset in a stage
  static constexpr int kStageBytes = (Rows + Columns) * kLineBytes;

  // The corner of the thread's wave, within the tile.
  FERRY_HD static constexpr int wave_row(int thread) { return thread / kWaveLanes / 2 * kWaveRows; }
  FERRY_HD static constexpr int wave_column(int thread) {
    return thread / kWaveLanes % 2 * kWaveColumns;
  }
};

using LargeTile = TileShape<256, 256>;
using SmallTile = TileShape<128, 128>;
using TinyTile = TileShape<64, 64>;  // for decoding, where larger ones leave most of the GPU idle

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

// What a thread reads for the first fragment of its wave, whose lines start at `wave_line`.
FERRY_HD constexpr int fragment_base(int wave_line, int thread) {
  const int lane = thread % kWaveLanes;
  return panel_offset(wave_line + lane % kFragmentLines, lane / kFragmentLines * kPieceBytes);
}

FERRY_HD constexpr int fragment_offset(int base, int fragment, int half) {
  return add_offsets(base, panel_offset(fragment * kFragmentLines, half * kLineBytes / 2));
}

// A thread's share in copying a panel. `outer` counts rows of A, or columns of C. Load i starts at
// (outer, k), one row of memory further on for each i by kLoadRows. Eight neighbouring threads
// always load 128 neighbouring bytes.

// For A, and for B as [N, K]: each piece is stored as it was loaded.
template <int Lines, bool IsB, int ElementBytes>
struct AlongK {
  static constexpr int kStepK = kLineBytes / ElementBytes;
  static constexpr bool kTransposes = false;
  static constexpr int kLoadRows = kGemmThreads / 8;
  static constexpr int kLoads = Lines / kLoadRows;
  static constexpr int kStores = kLoads, kStoreBytes = kPieceBytes;

  FERRY_HD static constexpr int outer(int thread) { return thread / 8; }
  FERRY_HD static constexpr int k(int thread) { return thread % 8 * (kStepK / 8); }
  FERRY_HD static constexpr int store_base(int thread) {
    return panel_offset(IsB ? line_of_column(outer(thread)) : outer(thread),
                        k(thread) * ElementBytes);
  }
  FERRY_HD static constexpr int store_offset(int base, int store) {
    return add_offsets(base, panel_offset(store * kLoadRows, 0));
  }
};

// For B as [K, N], of 2 bytes: a thread loads a block of kLoads x 8, and stores each of its
// columns.
template <int Lines>
struct AlongN {
  static constexpr int kStepK = kLineBytes / 2;
  static constexpr bool kTransposes = true;
  static constexpr int kLoadRows = 1;
  static constexpr int kLoads = Lines * kStepK / kPiece / kGemmThreads;
  static constexpr int kStores = kPiece, kStoreBytes = kLoads * 2;
  static constexpr int kBlocksK = kStepK / kLoads;

  FERRY_HD static constexpr int outer(int thread) {
    return (thread / 8 / kBlocksK * 8 + thread % 8) * kPiece;
  }
  FERRY_HD static constexpr int k(int thread) { return thread / 8 % kBlocksK * kLoads; }
  FERRY_HD static constexpr int store_base(int thread) {
    return panel_offset(line_of_column(outer(thread)), k(thread) * 2);
  }
  FERRY_HD static constexpr int store_offset(int base, int store) {
    return add_offsets(base, panel_offset(line_of_column(store), 0));
  }
};

// Workgroups are dealt to XCDs in turn, and each XCD has its own L2. This numbers the workers so
// that those of one XCD are consecutive, and take neighbouring tiles. It is one-to-one for any
// `xcds`, so a wrong guess costs only speed.
FERRY_HD constexpr int worker_of(int workgroup, int workgroups, int xcds) {
  const int xcd = workgroup % xcds;
  return xcd * (workgroups / xcds) + lesser(xcd, workgroups % xcds) + workgroup / xcds;
}

}  // namespace ferry::rocm
