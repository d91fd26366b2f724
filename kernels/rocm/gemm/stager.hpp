// Carries one operand's panels from memory, through registers, to LDS.
#pragma once

#include "kernels/common/gemm_peers.hpp"
#include "kernels/rocm/gemm/instructions.hpp"

namespace ferry::rocm {

// One tile's part of A or B, for one stretch along K, from whose start `k` counts.
struct Operand {
  ConstMatrixView view;  // from the tile's first row of A or column of B on
  int32_t extent;        // how many rows of A or columns of B the tile may read
};

// `Map` is AlongK or AlongN. Whatever lies outside the operand's extent, or past the stretch, is
// never loaded, and reaches LDS as zeros.
template <typename Map>
class Stager {
 public:
  // Whether load() suits it: every piece is aligned, and wholly inside or outside, and a panel's
  // offsets fit a window.
  static bool can_load_wide(const InputBuffer& buffer) {
    constexpr int kRows = Map::kTransposes ? Map::kStepK : Map::kLoads * Map::kLoadRows;
    return buffer.empty() || (buffer.has_whole_vectors(buffer.columns) &&
                              buffer.ld >= buffer.columns && buffer.pitch() < kOutside / kRows);
  }

  FERRY_DEVICE Stager(const Operand& operand, int thread)
      : operand_(operand),
        outer_(Map::outer(thread)),
        k_(Map::k(thread)),
        store_base_(Map::store_base(thread)) {}

  // Points load() at the step that begins at `k`. The bounds are whole pieces.
  FERRY_DEVICE void aim(int64_t k, int32_t remaining) {
    const int size = element_bytes(operand_.view.dtype);
    window_ = reinterpret_cast<uintptr_t>(from_term(k).data);
    const uint32_t first =
        Map::kTransposes ? k_ * pitch() + outer_ * size : outer_ * pitch() + k_ * size;
    offset_ = k_ < remaining && outer_ < operand_.extent ? first : kOutside;
  }

  FERRY_DEVICE void load(int i) {
    const uint32_t rows = Map::kTransposes ? Map::kStepK : operand_.extent;
    pieces_[i] = load_in_window(window_, rows * pitch(), offset_ + i * Map::kLoadRows * pitch());
  }

  FERRY_DEVICE void load_all() {
#pragma unroll
    for (int i = 0; i < Map::kLoads; ++i) load(i);
  }

  // Loads the step that begins at `k` an element at a time, which suits any operand.
  FERRY_DEVICE void load_all_narrow(int64_t k, int32_t remaining) {
#pragma unroll
    for (int i = 0; i < Map::kLoads; ++i) {
      const int row = (Map::kTransposes ? k_ : outer_) + i * Map::kLoadRows;
      const int rows = Map::kTransposes ? remaining : operand_.extent;
      const Piece piece =
          load_elements(from_term(k).at(lesser(row, rows - 1)), Map::kTransposes ? outer_ : k_,
                        Map::kTransposes ? operand_.extent : remaining);
      pieces_[i] = row < rows ? piece : Piece{};
    }
  }

  FERRY_DEVICE void store(char* panel, int i) const {
    using Stored = Vector<uint32_t, Map::kStoreBytes / 4>;
    Stored stored;
    if constexpr (Map::kTransposes) {
#pragma unroll
      for (int word = 0; word < Map::kLoads / 2; ++word) {
        stored[word] = pair_of(pieces_[2 * word][i / 2], pieces_[2 * word + 1][i / 2], i % 2);
      }
    } else {
      stored = pieces_[i];
    }
    *reinterpret_cast<Stored*>(panel + Map::store_offset(store_base_, i)) = stored;
  }

  FERRY_DEVICE void store_all(char* panel) const {
#pragma unroll
    for (int i = 0; i < Map::kStores; ++i) store(panel, i);
  }

  // store_all() then load_all(), as moves that can go between MFMAs. A register is loaded again as
  // soon as it has been stored, so that the load has a whole step in which to arrive.
  static constexpr int kMoves = Map::kStores + (Map::kTransposes ? Map::kLoads : 0);
  FERRY_DEVICE void move(char* panel, int i) {
    if (i < Map::kStores) store(panel, i);
    if (i >= kMoves - Map::kLoads) load(i - (kMoves - Map::kLoads));
  }

 private:
  FERRY_DEVICE uint32_t pitch() const { return static_cast<uint32_t>(operand_.view.pitch()); }
  FERRY_DEVICE ConstMatrixView from_term(int64_t k) const {
    return Map::kTransposes ? operand_.view.from(k, 0) : operand_.view.from(0, k);
  }

  Operand operand_;
  int outer_, k_, store_base_;
  uintptr_t window_ = 0;
  uint32_t offset_ = kOutside;
  Piece pieces_[Map::kLoads];
};

}  // namespace ferry::rocm
