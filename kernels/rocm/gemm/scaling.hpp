// Scales that change along K. Each step's products start from zero, and are added to the sums times
// their scales.
//
// A main loop reads those from a table in LDS, which holds kTableSteps steps. There are two. Before
// a table's first step every wave starts its loads of the other, which no wave still reads, since a
// step reads its scales before its first barrier. Loads end in order, so the waits and barriers for
// later steps' panels also publish that table.
#pragma once

#include "kernels/common/gemm_peers.hpp"
#include "kernels/rocm/gemm/quadrants.hpp"

namespace ferry::rocm {

// A tile's columns form one or two groups, which each have one of B's scales: they are its blocks
// of 128, or the products of its epilogue.
inline constexpr int kMostGroups = 2;
FERRY_DEVICE constexpr int group_of(int fragment, int products) {
  const int column = fragment * kBandColumns;
  return products > 1 ? product_of(column, products) : column / kScaleBlock;
}

// The scales of a tile, from term `k` on and within one owner's columns. B's are 1 unless it is in
// blocks, and the epilogue then applies them.
class StretchScales {
 public:
  template <typename Epilogue>
  FERRY_DEVICE static StretchScales of(const GemmArgs& args, const Tile& tile, int32_t k) {
    static constexpr float kOne = 1;
    const int32_t block = k / kScaleBlock;
    const bool a_in_blocks = args.a_span == ScaleSpan::kBlock;
    const int32_t span =
        args.a_span == ScaleSpan::kOwner ? owner_of(args.schedule, k) : (a_in_blocks ? block : 0);
    StretchScales made;
    made.rows_ = tile.rows;
    made.a_ = {args.a_scales.at(tile.row, span), args.a_scales.row_stride,
               a_in_blocks ? args.a_scales.span_stride : 0};
    unrolled<kMostGroups>([&](int group) {
      const bool is_further = Epilogue::kProducts == 1 && group * kScaleBlock < tile.columns;
      const PairColumn at = locate_b<Epilogue>(
          args.schedule, tile.column + (is_further ? group * kScaleBlock : 0), group);
      const Scales& b = args.b_scales[at.pair];
      const bool in_blocks = args.b_span == ScaleSpan::kBlock;
      made.b_[group] = {in_blocks ? b.at(at.column / kScaleBlock, block) : &kOne, 0,
                        in_blocks ? b.span_stride : 0};
    });
    return made;
  }

  // Of the thread's row in this fragment. The tile's last row stands in for those past it.
  FERRY_DEVICE const float* of_a(int thread, int fragment, int32_t step) const {
    return a_.at(lesser(first_row(thread) + fragment * kBandRows, rows_ - 1), step);
  }
  FERRY_DEVICE const float* of_b(int group, int32_t step) const { return b_[group].at(0, step); }

 private:
  Scales a_, b_[kMostGroups];
  int32_t rows_;
};

// Every loop scales with this, so that all give the same bits.
FERRY_DEVICE float add_scaled(float sum, float product, float factor) {
  return __builtin_fmaf(product, factor, sum);
}

template <typename Types, int Rows, int Columns, int Products>
class ScaledQuadrants : public Quadrants<Types, Rows, Columns> {
  using Base = Quadrants<Types, Rows, Columns>;
  using Base::kA;
  static constexpr int kGroups = group_of(Base::kB - 1, Products) + 1;
  // A table has a band for each fragment of A and for each group, to which each thread loads a
  // word.
  static constexpr int kBands = kA + kGroups, kBandBytes = kGemmThreads * sizeof(float);
  static constexpr int kOneTable = kBands * kBandBytes, kTablesAt = kLdsBytes - 2 * kOneTable;
  static constexpr int kCount = kA * Base::kB;  // of products
  // A product is scaled this many products later, when its MFMAs have surely ended, and not
  // within the first quadrant, while the scales are being read. So a step's last products are
  // scaled during the next.
  static constexpr int kLag = greater(Base::kTogether + 1, Base::before(1) / kMfmasPerLine);
  static constexpr int kScaledPerMfma = 4 / kMfmasPerLine;
  static_assert(Columns % kScaleBlock == 0 && 2 * kLag <= kCount && kA * kGroups + kLag <= kCount);

 public:
  static constexpr int kRoom = Base::kRoom - kScaledPerMfma, kTableBytes = 2 * kOneTable;

  // Comes before the first loads of the panels.
  FERRY_DEVICE ScaledQuadrants(const StretchScales& scales, int32_t steps, const char* lds)
      : scales_(scales), last_(steps - 1), lds_(lds) {
    load_table(0);
  }

  // Each step calls this first.
  FERRY_DEVICE void begin() {
    unrolled<kBands>([&](int band) {
      read_[band] = *reinterpret_cast<const float*>(lds_ + place_ + band * kBandBytes);
    });
    pin_vector(place_ += kTableStepBytes);
    pin_schedule();
  }

  FERRY_DEVICE void multiply(auto& sums, int i) {
    Sums& product = products_[Base::product_of_mfma(i)];
    product = this->multiply_onto(Base::part_of_mfma(i) == 0 ? Sums{} : product, i);
    pin_schedule();
    scale(sums, (i + Base::kMfmas - kLag * kMfmasPerLine) % Base::kMfmas);
  }

  FERRY_DEVICE void repeat(auto& sums, const uint32_t& ahead, uint32_t end, auto step) {
    int32_t table = 0;
#pragma nounroll
    do {
      pin_sums<Rows, Columns>(sums);
      load_table(table + 1);
      pin_vector(place_ =
                     kTablesAt + table % 2 * kOneTable + offset_in_table(fresh_thread_index()));
      repeat_steps<Rows, Columns>(sums, ahead, lesser(ahead + kTableSteps * kLineBytes, end), step);
      ++table;
    } while (ahead < end);
    unrolled<kLag * kMfmasPerLine>(
        [&](int i) { scale(sums, Base::kMfmas - kLag * kMfmasPerLine + i); });
  }

 private:
  // The last step stands in for those past it.
  FERRY_DEVICE void load_table(int32_t table) const {
    const int thread = fresh_thread_index();
    const int32_t step = lesser(table * kTableSteps + step_in_table(thread), last_);
    const uint32_t to =
        uniform(static_cast<uint32_t>(reinterpret_cast<uintptr_t>(lds_)) + kTablesAt +
                table % 2 * kOneTable + thread * uint32_t{sizeof(float)});
    unrolled<kBands>([&](int band) {
      load_word_to_lds(to + band * kBandBytes, band < kA ? scales_.of_a(thread, band, step)
                                                         : scales_.of_b(band - kA, step));
    });
  }

  // The share of one MFMA. Factor n is made just before product n is scaled, which is soon enough.
  FERRY_DEVICE void scale(auto& sums, int share) {
    const int n = share / kMfmasPerLine, first = share % kMfmasPerLine * kScaledPerMfma;
    const bool makes_factor = first == 0 && n < kA * kGroups;
    if (makes_factor) factors_[n] = read_[n / kGroups] * read_[kA + n % kGroups];
    const auto at = Base::place_of(n);
    Sums& sum = sums[at.row][at.column];
    const float factor = factors_[at.row * kGroups + group_of(at.column, Products)];
    unrolled<kScaledPerMfma>([&](int i) {
      float scaled = add_scaled(sum[first + i], products_[n][first + i], factor);
      pin_vector(scaled);  // or the compiler packs two, which cannot run beside an MFMA
      sum[first + i] = scaled;
    });
    if (makes_factor) pin_vector(factors_[n]);  // likewise
  }

  StretchScales scales_;
  int32_t last_;
  const char* lds_;
  uint32_t place_ = 0;  // of the next step's scales
  float read_[kBands] = {}, factors_[kA * kGroups] = {};
  Sums products_[kCount] = {};
};

}  // namespace ferry::rocm
