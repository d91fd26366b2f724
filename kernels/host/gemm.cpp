#include "kernels/host/gemm.hpp"

#include <cblas.h>

#include <algorithm>
#include <mutex>

#include "kernels/common/epilogues/scale_and_bias.hpp"
#include "kernels/common/epilogues/swiglu.hpp"
#include "kernels/common/gemm_peers.hpp"
#include "kernels/common/hand_over.hpp"
#include "kernels/common/tile_source.hpp"
#include "kernels/host/convert.hpp"
#include "kernels/host/threads.hpp"

namespace ferry::host {
namespace {

// Operands are widened, and scaled, one step of K at a time, so that OpenBLAS finds them in the
// cache and main memory is only ever read in their own type. Steps start at its multiples wherever
// chunks and sources end, so the order of the sums, and with it the bits, depend on neither.
constexpr int32_t kStep = 256;
// The order in which OpenBLAS sums an element depends on the size of the call and on the element's
// place in it. So each call is for a subtile of this side, where an element's place is its row and
// column of C modulo the side, whatever the plan's tiles and strips.
constexpr int32_t kSubtile = 64;
constexpr int32_t kSkew = 16;  // keeps the rows of a block out of one another's cache sets
constexpr double kFlopsWorthAThread = 1e7;

// A block of fp32 in a worker's scratch.
struct Block {
  float* data;
  int32_t ld;

  float* row(int64_t index) const { return data + index * ld; }
};

// Room for any one of A's step, B's step and the tile of C.
size_t block_floats(const Schedule& schedule) {
  const size_t side = std::max({schedule.tile_m, schedule.tile_n, kStep});
  return side * (side + kSkew);
}

template <typename Epilogue>
class GemmWorker {
 public:
  GemmWorker(const GemmArgs& args, int index, float* scratch)
      : args_(args),
        index_(index),
        waiter_(args, index),
        subtile_rows_(lesser(kSubtile, args.schedule.m)),
        a_{scratch, kStep + kSkew},
        b_(scratch + block_floats(args.schedule)),
        sums_{b_ + block_floats(args.schedule), args.schedule.tile_n + kSkew} {}

  void run(const Batches& batches) {
    TileSource source(args_, batches, index_);
    TileOrder order(args_.schedule);
    for (int32_t item = source.draw(); item != kNoItem; item = source.draw()) {
      Tile tile{};
      order.find(item, tile);
      if (!abandoned()) compute(tile);
      if (in_output_chunk(args_.schedule, item)) publish_tile(args_, item);
    }
    if (args_.handed.data != nullptr)
      hand_over_a(args_, args_.input.dtype, {0, 1, index_, batches.workers});
  }

 private:
  // The sums of the epilogue's products lie side by side, each with its share of a subtile's width.
  static constexpr int kProducts = Epilogue::kProducts;
  static constexpr int32_t kWidth = kSubtile / kProducts;

  bool abandoned() const { return load_relaxed(&args_.watch.fault_page->poison) != 0; }

  // The row of scratch for the tile's row `y`.
  int64_t slot(const Tile& tile, int64_t y) const {
    return y - y % subtile_rows_ + (tile.row + y) % subtile_rows_;
  }

  void compute(const Tile& tile) {
    for (int64_t y = tile.rows; y % subtile_rows_ != 0; ++y) {
      std::fill_n(a_.row(slot(tile, y)), kStep, 0);
    }
    arrived_ = waiter_.await_column(tile, 0).k_end;
    const uint64_t begin = args_.log != nullptr ? now_ticks() : 0;
    for (int32_t k = 0; k < args_.schedule.k;) {
      const int32_t depth = lesser(kStep, args_.schedule.k - k);
      if (!fetch(tile, k, depth)) return;
      for (int product = 0; product < kProducts; ++product) accumulate(tile, k, depth, product);
      k += depth;
    }
    store(tile);
    if (args_.log != nullptr) record_tile(args_, index_, tile, begin);
  }

  // Widens one step of A, a stretch at a time. Returns false if the work is abandoned.
  bool fetch(const Tile& tile, int32_t first, int32_t depth) {
    for (int32_t k = first; k < first + depth;) {
      if (k == arrived_) arrived_ = waiter_.await_column(tile, k).k_end;
      if (abandoned()) return false;
      const Source source = source_of(args_, tile, k);
      const int32_t end = std::min({first + depth, arrived_, source.k_end});
      const ConstMatrixView from = view_of_a(args_, args_.input.dtype, source, tile.row, k);
      for (int64_t y = 0; y < tile.rows; ++y) {
        widen_scaled(
            {from.dtype, from.at(y), args_.a_scales, args_.a_span, tile.row + y, &args_.schedule},
            k, a_.row(slot(tile, y)) + (k - first), end - k);
      }
      k = end;
    }
    return true;
  }

  void accumulate(const Tile& tile, int32_t k, int32_t depth, int product) {
    const bool nk = args_.b_layout == FERRY_LAYOUT_NK;
    const ConstMatrixView from =
        view_of_b<Epilogue>(args_, args_.b_dtype, args_.b_layout, tile.column, k, product);
    const int32_t columns = tile.columns / kProducts, first = product * columns;
    const int32_t height = nk ? columns : depth, width = nk ? depth : columns;
    const Block b{b_, width + kSkew};
    const PairColumn at = locate_b<Epilogue>(args_.schedule, tile.column, product);
    for (int64_t y = 0; y < height; ++y) {
      widen_scaled({from.dtype, from.at(y), args_.b_scales[at.pair], args_.b_span,
                    ScaledRow::number_in_b(args_.b_span, at.column + y)},
                   k, b.row(y), width);
    }
    for (int32_t x = 0; x < columns; x += kWidth) {
      for (int32_t y = 0; y < tile.rows; y += subtile_rows_) {
        cblas_sgemm(CblasRowMajor, CblasNoTrans, nk ? CblasTrans : CblasNoTrans, subtile_rows_,
                    lesser(kWidth, columns - x), depth, 1, a_.row(y), a_.ld,
                    nk ? b.row(x) : b.data + x, b.ld, k == 0 ? 0 : 1, sums_.row(y) + first + x,
                    sums_.ld);
      }
    }
  }

  void apply_epilogue(const Tile& tile, int32_t columns) {
    const Epilogue epilogue(args_);
    if constexpr (kProducts == 1) {
      if (epilogue.is_identity()) return;
      const void* terms = epilogue.column_terms(args_.c_dtype, tile.column);
      std::fill_n(b_, columns, -0.0F);
      if (terms != nullptr) widen(args_.c_dtype, terms, b_, columns);
    }
    for (int64_t y = 0; y < tile.rows; ++y) {
      float* sums = sums_.row(slot(tile, y));
      std::transform(sums, sums + columns, kProducts == 1 ? b_ : sums + columns, sums, epilogue);
    }
  }

  void store(const Tile& tile) {
    const int32_t columns = tile.columns / kProducts;
    apply_epilogue(tile, columns);
    for (int target = 0; target < target_count(args_); ++target) {
      const MatrixView to =
          view_of_c(args_, args_.c_dtype, target, tile.row, tile.column / kProducts);
      for (int64_t y = 0; y < tile.rows; ++y) {
        narrow(to.dtype, sums_.row(slot(tile, y)), to.at(y), columns);
      }
    }
  }

  const GemmArgs& args_;
  int index_;
  ChunkWaiter waiter_;
  int32_t arrived_ = 0;  // the tile's rows of A may be read up to this column
  int32_t subtile_rows_;
  Block a_;
  float* b_;
  Block sums_;
};

int count_workers(const GemmArgs& args) {
  // A shared OpenBLAS is the application's to configure. If it has threads, they do the spreading.
  if (openblas_get_num_threads() > 1) return 1;
  const Schedule& s = args.schedule;
  const auto worthwhile = static_cast<int64_t>(
      lesser(2.0 * s.m * s.n * s.k / kFlopsWorthAThread, static_cast<double>(args.workers)));
  return static_cast<int>(greater<int64_t>(lesser(worthwhile, tile_count(s)), 1));
}

}  // namespace

Gemm::Gemm() {
#if FERRY_PRIVATE_OPENBLAS
  static std::once_flag once;
  std::call_once(once, [] { openblas_set_num_threads(1); });
#endif
}

std::vector<GemmKernel> Gemm::kernels() {
  std::vector<GemmKernel> all{{4 * kSubtile, 4 * kSubtile, 1, 58e9}, {kSubtile, kSubtile, 1, 55e9}};
  for (GemmKernel& kernel : all) {
    kernel.yields = kernel.movers_multiply = kernel.has_swiglu = true;
    kernel.admits_next = true;  // which then just follows it
    kernel.handed_bytes_per_second = 5e9;
    std::ranges::fill(kernel.fp8, GemmKernel::Fp8{kernel.flops, true});
  }
  return all;
}

void Gemm::run(const GemmArgs& args) {
  const int workers = count_workers(args);
  const int threads = workers + args.movers.groups;
  if (std::ssize(scratch_) < threads) scratch_.resize(threads);
  for (int i = 0; i < threads; ++i) scratch_[i].resize(3 * block_floats(args.schedule));

  const auto tiles = static_cast<int32_t>(tile_count(args.schedule));
  const Batches batches = batches_of(args, threads, tiles, tiles);
  run_threads(threads, [&](int thread) {
    const Role role = args.movers.groups > 0 ? take_role(args, workers) : Role{false, thread};
    if (role.moves) run_mover(args.watch, args.movers, role.index, 0, 1);
    const int worker = role.worker(workers);
    float* const scratch = scratch_[worker].data();
    if (args.swiglu) return GemmWorker<Swiglu>(args, worker, scratch).run(batches);
    GemmWorker<ScaleAndBias>(args, worker, scratch).run(batches);
  });
}

}  // namespace ferry::host
