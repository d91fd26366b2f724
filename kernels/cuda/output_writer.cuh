// Takes a consumer warp's 16 rows of a subtile through the epilogue to C.
//
// The tensor cores rest only while the sums are rounded into spare registers. From there they leave
// a panel of 64 columns at a time, during the next subtile, through the warp's scratch memory,
// which turns wgmma's layout into whole rows. Warpgroups take turns, a K step each, so that one
// always feeds the tensor cores. Warps share nothing here.
// With swapped operands a warp has 16 columns instead, and a panel is 64 rows of them.
//
// Stores to peers are spread over all the K steps instead, since a link
// that is given a whole wave of tiles at once holds up the warps that feed the tensor cores.
// A kernel without spare registers stores each subtile at once.
#pragma once

#include "kernels/cuda/pipeline.cuh"

namespace ferry::cuda {

template <typename C>
class OutputWriter {
 public:
  FERRY_DEVICE OutputWriter(const GemmArgs& args, Shared<C>& shared, int warp, int lane)
      : args_(args),
        scratch_(shared.scratch[warp]),
        stored_(ptx::shared_address(&shared.stored[warp])),
        top_(warp * kWarpRows),
        lane_(lane),
        pace_(pace_for(args)),
        turn_(blockIdx.x + warp / 4) {
    const uint32_t scratch = ptx::shared_address(scratch_);
    const uint32_t row = lane / 16 * 8 + lane % 8;
    spill_at_ = ptx::kept(
        scratch + (swapped() ? place_of(2 * row + lane / 8 % 2) : swizzled(lane % 16, lane / 16)));
    read_at_ = ptx::kept(scratch + place_of(lane));
  }

  FERRY_DEVICE bool pending() const { return C::kDefersStores && targets_left_ > 0; }
  FERRY_DEVICE bool due(int32_t step) const { return pending() && ((step + turn_) & pace_) == 0; }

  // Aims at the next target, or stores one panel there. Either must take less than a K step does.
  FERRY_DEVICE void go_on() {
    if (panel_ < 0) {
      aim();
    } else {
      store_panel();
    }
    if (++panel_ < kPanels) return;
    panel_ = -1;
    if (--targets_left_ == 0) count_stored();
  }

  FERRY_DEVICE void flush() {
#pragma unroll 1
    while (pending()) go_on();
  }

  // Brings the subtile's column terms near while its sums are made.
  FERRY_DEVICE void expect(const Subtile& subtile) const {
    if constexpr (C::kProducts == 1) {
      constexpr int kSector = 32 / element_bytes(C::kOutput);
      const uint16_t* terms = column_terms(subtile.column);
      if (terms != nullptr && lane_ * kSector < subtile.columns)
        ptx::prefetch(terms + lane_ * kSector);
    }
  }

  // With nothing pending, this comes before take().
  FERRY_DEVICE void prepare(const Subtile& subtile) {
    const int down = swapped() ? 0 : top_, across = top_ - down;
    row_ = subtile.row + down;
    column_ = subtile.column / C::kProducts + across;
    rows_ = subtile.rows - down;
    columns_ = subtile.columns / C::kProducts - across;
    if (must_not_store(args_)) rows_ = 0;
    if constexpr (C::kProducts == 1) {
      if (!epilogue().is_identity()) fetch_column_terms();
    }
  }

  FERRY_DEVICE void take(const float (&sums)[C::kBlockN / 2]) {
    if (is_half()) {
      round<FERRY_F16>(sums);
    } else {
      round<FERRY_BF16>(sums);
    }
    targets_left_ = target_count(args_);
    if constexpr (!C::kDefersStores) store_all();
  }

  // In place of take(), for a warp with nothing to store. The zeros show the compiler that the last
  // subtile's registers were free.
  FERRY_DEVICE void skip() {
#pragma unroll
    for (uint32_t& pair : pairs_) pair = 0;
    count_stored();
  }

 private:
  static_assert(element_bytes(C::kOutput) == 2, "stmatrix moves such elements");
  static constexpr int kPanelColumns = row_elements(C::kOutput);
  static constexpr int kPanels = ceil_div(C::kColumnsOfC, kPanelColumns);
  static constexpr int kVectors = C::kScratchBytes / 16;  // of a panel
  static constexpr int kPairs = C::kColumnsOfC / 4;
  static constexpr int kSquares = ceil_div(C::kColumnsOfC, 16);  // of 16 x 16; the last may be half

  template <ferry_dtype kOutput>
  FERRY_DEVICE void round(const float (&sums)[C::kBlockN / 2]) {
    if constexpr (C::kProducts == 2) {
      const float* second = sums + 2 * kPairs;
#pragma unroll
      for (int i = 0; i < kPairs; ++i) {
        pairs_[i] = narrow_pair<kOutput>(epilogue()(sums[2 * i], second[2 * i]),
                                         epilogue()(sums[2 * i + 1], second[2 * i + 1]));
      }
    } else if (epilogue().is_identity()) {
#pragma unroll
      for (int i = 0; i < kPairs; ++i) {
        pairs_[i] = narrow_pair<kOutput>(sums[2 * i], sums[2 * i + 1]);
      }
    } else if (swapped()) {
      const auto* all = reinterpret_cast<const float*>(scratch_);
      const float terms[] = {all[lane_ / 4], all[lane_ / 4 + 8]};
#pragma unroll
      for (int i = 0; i < kPairs; ++i) {
        pairs_[i] = narrow_pair<kOutput>(epilogue()(sums[2 * i], terms[i % 2]),
                                         epilogue()(sums[2 * i + 1], terms[i % 2]));
      }
      __syncwarp();
    } else {
#pragma unroll
      for (int i = 0; i < kPairs; ++i) {
        const float2 terms = reinterpret_cast<const float2*>(scratch_)[i / 2 * 4 + lane_ % 4];
        pairs_[i] = narrow_pair<kOutput>(epilogue()(sums[2 * i], terms.x),
                                         epilogue()(sums[2 * i + 1], terms.y));
      }
      __syncwarp();
    }
  }

  // One FP8 kernel serves both types of C.
  FERRY_DEVICE bool is_half() const {
    return (C::kScaled ? args_.c_dtype : C::kOutput) == FERRY_F16;
  }

  FERRY_DEVICE auto epilogue() const { return typename C::Epilogue(args_); }

  FERRY_DEVICE const uint16_t* column_terms(int32_t column) const {
    return static_cast<const uint16_t*>(epilogue().column_terms(C::kOutput, column));
  }

  // Into scratch, as floats.
  FERRY_DEVICE void fetch_column_terms() const {
    const uint16_t* terms = column_terms(column_);
#pragma unroll
    for (int first = 0; first < C::kBlockN; first += kWarp) {
      const int column = first + lane_;
      const uint16_t bits = terms != nullptr && column < columns_ ? terms[column] : 0;
      reinterpret_cast<float*>(scratch_)[column] =
          is_half() ? widen<FERRY_F16>(bits) : widen<FERRY_BF16>(bits);
    }
    __syncwarp();
  }

  FERRY_DEVICE bool swapped() const { return C::swaps(args_.schedule); }
  // The logarithm of the 16-byte vectors in a row of a panel. Scratch holds them row by row.
  FERRY_DEVICE int width_bits() const { return swapped() ? 1 : 3; }
  static FERRY_DEVICE uint32_t place_of(uint32_t vector) {
    return swizzled(vector / 8, vector % 8);
  }
  // From the place of one of the first 32 vectors, that of the one 32 x `turns` after it.
  static FERRY_DEVICE uint32_t further(uint32_t place, int turns) {
    return (place ^ turns % 2 * 64) + turns * 512;
  }

  FERRY_DEVICE void count_stored() const {
    if (args_.schedule.output_chunk_count > 0 && lane_ == 0) ptx::count_up(stored_);
    __syncwarp();  // or the K loop loses its uniform registers
  }

  // One less than the number of K steps from one panel to the next, which is a power of two.
  static FERRY_DEVICE uint32_t pace_for(const GemmArgs& args) {
    if (args.reach != Reach::kWritesAll && args.reach != Reach::kWritesOwner) return 1;
    const uint32_t steps = steps_along_k(args.schedule, C::kInput);
    uint32_t period = 2;
    while (2 * period * (kPanels + 1) * target_count(args) <= steps) period *= 2;
    return period - 1;
  }

  // Works out all that a lane's vectors of the target have in common.
  FERRY_DEVICE void aim() {
    target_ = view_of_c(args_, C::kOutput, targets_left_ - 1, row_, column_);
    aligned_ = target_.has_whole_vectors(swapped() ? lesser(columns_, kWarpRows) : columns_);
    const int row = lane_ >> width_bits(), column = 8 * (lane_ & ((1 << width_bits()) - 1));
    to_ = target_.at(row, column);
    const auto low_bits = [](int count) { return (1U << lesser(greater(count, 0), 16)) - 1; };
    if (swapped()) {
      wanted_ = column < columns_ ? low_bits((rows_ - row + 15) >> 4) : 0;
    } else {
      wanted_ = (low_bits((rows_ - row + 3) >> 2) & 0xF) * 0x1111 &
                low_bits(4 * ((columns_ - column + 63) >> 6));
    }
  }

  // Registers cannot be indexed at run time, hence the search for the panel.
  template <typename Store>
  FERRY_DEVICE void for_squares_of_panel(Store store) const {
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      if (panel != panel_) continue;
#pragma unroll
      for (int i = 0; i < lesser(4, kSquares - 4 * panel); ++i)
        store(i, &pairs_[16 * panel + 4 * i]);
    }
  }

  FERRY_DEVICE void spill_panel() const {
    if (swapped()) {
      for_squares_of_panel([&](int i, const uint32_t* pairs) {
        ptx::store_transposed(further(spill_at_, i), pairs[0], pairs[1], pairs[2], pairs[3]);
      });
    } else {
      for_squares_of_panel([&](int i, const uint32_t* pairs) {
        ptx::store_matrices(spill_at_ ^ 32 * i, pairs[0], pairs[1], pairs[2], pairs[3]);
      });
    }
  }

  FERRY_DEVICE void store_panel() {
    spill_panel();
    __syncwarp();
    if (aligned_) {
      store_vectors();
    } else {
      store_elements();
      __syncwarp();
    }
  }

  // Unlike flush(), this shows the compiler that nothing is kept for later.
  FERRY_DEVICE void store_all() {
#pragma unroll 1
    for (; targets_left_ > 0; --targets_left_) {
      aim();
#pragma unroll 1
      for (panel_ = 0; panel_ < kPanels; ++panel_) store_panel();
    }
    count_stored();
  }

  FERRY_DEVICE void store_vectors() {
    const int64_t pitch = target_.pitch() * (kWarp >> width_bits());
    uint4 vectors[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) vectors[i] = ptx::load_vector(further(read_at_, i));
    __syncwarp();  // which also keeps the loads together
#pragma unroll
    for (int i = 0; i < 4; ++i, to_ += pitch)
      ptx::stream_if((wanted_ >> i & 1) != 0, to_, vectors[i]);
    if (!swapped()) to_ += kRowBytes - 4 * pitch;
    wanted_ >>= 4;
  }

  FERRY_DEVICE void store_elements() const {
    const int down = swapped() ? panel_ * kPanelColumns : 0, across = panel_ * kPanelColumns - down;
    const int32_t rows = lesser(rows_ - down, kVectors >> width_bits());
    const int32_t columns = lesser(columns_ - across, 8 << width_bits());
    MatrixView target = target_.from(down, across);
#pragma unroll 1
    for (int row = 0; row < rows; ++row, target = target.from(1, 0)) {
#pragma unroll
      for (int first = 0; first < kPanelColumns; first += kWarp) {
        const uint32_t column = first + lane_;
        const std::byte* vector = scratch_ + place_of((row << width_bits()) + column / 8);
        if (static_cast<int>(column) >= columns) continue;
        static_cast<uint16_t*>(target.data)[column] =
            reinterpret_cast<const uint16_t*>(vector)[column % 8];
      }
    }
  }

  const GemmArgs& args_;
  std::byte* scratch_;
  uint32_t stored_;
  int top_;  // the warp's first row, or column, within a subtile
  int lane_;
  uint32_t pace_, turn_;
  uint32_t spill_at_, read_at_;  // the lane's first addresses in scratch

  uint32_t pairs_[4 * kSquares] = {};
  int32_t row_ = 0, column_ = 0;    // of C, where the warp's part starts
  int32_t rows_ = 0, columns_ = 0;  // from there to the subtile's end
  int targets_left_ = 0;
  int panel_ = -1;  // the next to be stored, once it has aimed

  MatrixView target_{nullptr, 0, C::kOutput};  // the warp's part
  bool aligned_ = false;
  std::byte* to_ = nullptr;  // where the lane's next vector goes
  uint32_t wanted_ = 0;      // a bit for each of its next vectors that lies in the subtile
};

}  // namespace ferry::cuda
