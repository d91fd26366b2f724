// One GEMM on random data. The test plays the engines: it delivers chunks from pinned memory.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "kernels/common/fp8.hpp"
#include "kernels/cuda/gemm.hpp"
#include "tests/kernels/cuda/rig_scales.hpp"

namespace ferry::cuda {

struct Problem {
  int m, n, k;
  int ranks = 3, rank = 1;
  int workers = 1000;
  bool bias = false;
  Placement input, gathered, b, c;
  int parts = 1;
  bool mixed = false;       // one strip, if the kernel can mix rows
  bool rotated = false;     // the last column of tiles comes first
  int second_n = 0;         // of the n columns, those of a second pair, whose B is [N, K]
  bool swiglu = false;      // n is then the gate's columns and up's together
  std::vector<int> owners;  // if set, A's scales change at these columns, from 0 to k
};

// What makes a problem one of FP8 operands.
struct Fp8Mode {
  ferry_dtype a_dtype = FERRY_E4M3FN, b_dtype = FERRY_E4M3FN;
  ferry_scaling a_scaling = FERRY_SCALING_ROWS, b_scaling = FERRY_SCALING_ROWS;
  bool fast = false;
  bool transposed = false;  // see RigScales
};

class Rig {
 public:
  // `dtype` is C's, and without `fp8` that of A and B too.
  Rig(const Problem& p, const GemmKernel& kernel, ferry_dtype dtype, ferry_layout layout,
      const std::optional<Fp8Mode>& fp8 = {})
      : problem_(p),
        fp8_(fp8),
        dtype_(dtype),
        host_(pinned<std::byte>(2 * ((p.m + p.n) * p.k + p.n + 1))),
        input_(shard_begin(p.rank + 1) - shard_begin(p.rank), p.k, p.input, bytes()),
        gathered_(p.m, p.k, p.gathered, bytes()),
        b_(layout == FERRY_LAYOUT_KN ? p.k : p.n, layout == FERRY_LAYOUT_KN ? p.n : p.k, p.b,
           bytes()),
        bias_(1, p.n, {1}),
        c_(p.m, columns_of_c(), p.c) {
    *raised_ = kRaised;
    fault_page_->ranks[0].timeout_ticks = 20'000'000'000;
    args_ = {.input = {input_.at(0, 0), input_.ld, a_dtype()},
             .gathered = {p.ranks > 1 ? gathered_.at(0, 0) : nullptr, gathered_.ld, a_dtype()},
             .b_dtype = fp8 ? fp8->b_dtype : dtype,
             .c_dtype = dtype,
             .b_layout = layout,
             .workers = p.workers,
             .watch = {control_.get(), fault_page_.get(), 0, 100'000},
             .schedule = plan(kernel),
             .swiglu = p.swiglu};
    for (int pair = 0; pair < (second_b() < p.n ? 2 : 1); ++pair) {
      const int first = pair * second_b();
      args_.pairs[pair] =
          Pair::of({b_.at(first, 0), b_.ld}, {c_.at(0, p.swiglu ? 0 : first), c_.ld},
                   p.bias ? bias_.at(0, first) : nullptr);
    }
    store(&control_->peers[0], control_.get());

    // Sums of a few sixteenths are exact even in the tensor cores' short FP8 accumulator.
    std::mt19937 random(p.m + p.n + p.k);
    std::uniform_real_distribution<float> values(-1, 1);
    const auto draw = [&](auto...) {
      return fp8 ? std::round(4 * values(random)) / 4 : values(random);
    };
    if (fp8) draw_scales(*fp8, random);
    fill(draw, draw);
    for (int j = 0; j < p.n; ++j) put(bias(), j, dtype, values(random));
    upload(bias_, bias(), 1, p.n);
  }

  // Replaces the operands by a_at(row, column) and b_at(row, column), before any chunk is
  // delivered.
  void fill(const auto& a_at, const auto& b_at) {
    const Problem& p = problem_;
    const int b_width = args_.b_layout == FERRY_LAYOUT_KN ? p.n : p.k;
    for (int i = 0; i < p.m * p.k; ++i) put(a(0, 0), i, a_dtype(), a_at(i / p.k, i % p.k));
    for (int i = 0; i < p.n * p.k; ++i) put(b(), i, args_.b_dtype, b_at(i / b_width, i % b_width));
    const Schedule& s = args_.schedule;
    upload(input_, a(s.input_begin, 0), s.input_end - s.input_begin, p.k);
    upload(b_, b(), p.n * p.k / b_width, b_width);
  }

  const Schedule& schedule() const { return args_.schedule; }
  FaultPage& fault_page() { return *fault_page_; }
  GemmArgs& args() { return args_; }
  const Matrix& gathered() const { return gathered_; }
  const Matrix& c() const { return c_; }

  int shard_begin(int rank, int total) const {
    return total / problem_.ranks * rank + std::min(rank, total % problem_.ranks);
  }

  // In pinned memory, dense.
  std::byte* a(int row, int column) const {
    return host_.get() + (row * problem_.k + column) * bytes();
  }

  // It blocks, but waits for no kernel.
  void copy(void* to, size_t to_ld, const void* from, size_t from_ld, size_t rows, size_t columns,
            size_t element = 2) {
    must(cudaMemcpy2DAsync(to, to_ld * element, from, from_ld * element, columns * element, rows,
                           cudaMemcpyDefault, copies_.get()));
    must(cudaStreamSynchronize(copies_.get()));
  }

  // Likewise.
  bool is_raised(int signal) {
    must(cudaMemcpyAsync(seen_.get(), &control_->signals[signal], sizeof(uint32_t),
                         cudaMemcpyDeviceToHost, copies_.get()));
    must(cudaStreamSynchronize(copies_.get()));
    return *seen_ == kRaised;
  }

  // Each move is a list of its own. They bring no scales.
  void set_moves(const std::vector<Move>& moves, int groups) {
    const auto table = std::make_unique<MoveTable>();
    std::ranges::copy(moves, table->moves);
    for (size_t i = 0; i <= moves.size(); ++i) table->starts[i] = i;
    if (a_scales_) a_scales_->upload(copies_.get());
    store(table_.get(), *table);
    args_.movers = {table_.get(), 0, static_cast<int32_t>(moves.size()), groups};
  }

  // What deliver() does, for movers to do.
  Move move_of(int index) const {
    const Arrival& chunk = schedule().chunks[index];
    const uint64_t element = bytes();
    return {.to = gathered_.at(chunk.row_begin, chunk.k_begin),
            .from = a(chunk.row_begin, chunk.k_begin),
            .width = element * std::min(slice(), problem_.k - chunk.k_begin),
            .height = static_cast<uint64_t>(chunk.row_end - chunk.row_begin),
            .to_pitch = element * gathered_.ld,
            .from_pitch = element * problem_.k,
            .awaited = kNoSignal,
            .signal = static_cast<int16_t>(index)};
  }

  void deliver(int index) {
    const Move move = move_of(index);
    must(cudaMemcpy2DAsync(move.to, move.to_pitch, move.from, move.from_pitch, move.width,
                           move.height, cudaMemcpyHostToDevice, copies_.get()));
    if (a_scales_) {
      const Arrival& chunk = schedule().chunks[index];
      const int last = std::min(chunk.k_begin + slice(), problem_.k) - 1;
      a_scales_->upload(chunk.row_begin, chunk.row_end, span_at(args_.a_span, chunk.k_begin),
                        span_at(args_.a_span, last) + 1, copies_.get());
    }
    must(cudaMemcpyAsync(&control_->signals[index], raised_.get(), sizeof(uint32_t),
                         cudaMemcpyHostToDevice, copies_.get()));
    must(cudaStreamSynchronize(copies_.get()));
  }

  void deliver_all() {
    for (int i = 0; i < schedule().chunk_count; ++i) deliver(i);
  }

  void launch() { must(launch_gemm(args_, partials(), compute_.get())); }
  void finish() { must(cudaStreamSynchronize(compute_.get())); }

  std::vector<TraceEvent> run_traced() {
    const Owned<TraceLog> log = pinned<TraceLog>(1);
    GemmArgs traced = args_;
    traced.log = log.get();
    must(launch_gemm(traced, partials(), compute_.get()));
    finish();
    uint32_t count = 0;
    must(cudaMemcpy(&count, &control_->traced, sizeof count, cudaMemcpyDeviceToHost));
    return {log->events, log->events + count};
  }

  int64_t wrong_elements() const { return wrong_elements(c_, 0, problem_.m); }

  // `matrix` should hold these rows of C. Counts the elements that are off by more than one
  // rounding, and any written around them.
  int64_t wrong_elements(const Matrix& matrix, int begin, int end) const {
    std::vector<uint16_t> c(matrix.size);
    must(cudaMemcpy(c.data(), matrix.memory.get(), c.size() * 2, cudaMemcpyDefault));
    const double rounding = dtype_ == FERRY_F16 ? 0x1p-11 : 0x1p-8;
    const double summing = (problem_.swiglu ? 1e-5 : 1e-6) * problem_.k;
    const std::vector<double> expected = reference(begin, end);
    int64_t wrong = 0;
    for (int row = 0; row < end - begin; ++row) {
      for (int column = 0; column < columns_of_c(); ++column) {
        uint16_t& bits = c[matrix.offset + row * matrix.ld + column];
        const double exact = expected[row * columns_of_c() + column];
        const double found = get(&bits, 0, dtype_);
        const bool right = std::isnan(exact)
                               ? std::isnan(found) && bits != Matrix::kUnwritten
                               : std::abs(found - exact) <= rounding * std::abs(exact) + summing;
        wrong += right ? 0 : 1;
        bits = Matrix::kUnwritten;
      }
    }
    return wrong + matrix.size - std::ranges::count(c, Matrix::kUnwritten);
  }

 private:
  std::span<Partials> partials() const { return {partials_.get(), partial_count_}; }

  int bytes() const { return fp8_ ? 1 : 2; }
  int slice() const { return fp8_ ? 2 * kScaleBlock : 3 * kSliceAlignment; }
  ferry_dtype a_dtype() const { return fp8_ ? fp8_->a_dtype : dtype_; }
  int columns_of_c() const { return problem_.swiglu ? problem_.n / 2 : problem_.n; }
  // The row of B where the second pair's starts, or n.
  int second_b() const { return problem_.swiglu ? problem_.n / 2 : problem_.n - problem_.second_n; }
  std::byte* b() const { return a(problem_.m, 0); }
  std::byte* bias() const { return a(problem_.m + problem_.n, 0); }

  static void put(std::byte* values, int64_t i, ferry_dtype dtype, float value) {
    const uint16_t bits = is_fp8(dtype)        ? to_fp8(Fp8Format::of(dtype), value)
                          : dtype == FERRY_F16 ? __half_raw(__float2half(value)).x
                                               : __nv_bfloat16_raw(__float2bfloat16(value)).x;
    std::memcpy(values + i * element_bytes(dtype), &bits, element_bytes(dtype));
  }

  static double get(const void* values, int64_t i, ferry_dtype dtype) {
    uint16_t bits = 0;
    std::memcpy(&bits, static_cast<const std::byte*>(values) + i * element_bytes(dtype),
                element_bytes(dtype));
    if (is_fp8(dtype)) return from_fp8(Fp8Format::of(dtype), static_cast<uint8_t>(bits));
    return dtype == FERRY_F16 ? __half2float(__half_raw{bits})
                              : __bfloat162float(__nv_bfloat16_raw{bits});
  }

  // Those of A's gathered rows come with their chunks.
  void draw_scales(const Fp8Mode& mode, std::mt19937& random) {
    const Problem& p = problem_;
    const auto span_of = [](ferry_scaling scaling) {
      return scaling == FERRY_SCALING_BLOCKS ? ScaleSpan::kBlock : ScaleSpan::kWholeRow;
    };
    args_.a_span = p.owners.empty() ? span_of(mode.a_scaling) : ScaleSpan::kOwner;
    args_.b_span = span_of(mode.b_scaling);
    args_.fast_accumulation = mode.fast;
    std::ranges::copy(p.owners, args_.schedule.edges);
    const int spans = span_at(args_.a_span, p.k - 1) + 1;
    a_scales_.emplace(mode.a_scaling == FERRY_SCALING_TENSOR ? 1 : p.m, spans, mode.transposed,
                      random);
    args_.a_scales = a_scales_->on_device();
    a_scales_->upload(schedule().input_begin, schedule().input_end, 0, spans, copies_.get());
    for (const int rows : {second_b(), p.n - second_b()}) {
      if (rows == 0) continue;
      const RigScales& scales = b_scales_.emplace_back(
          mode.b_scaling == FERRY_SCALING_TENSOR ? 1 : ceil_div(rows, rows_of_b_scale()),
          span_at(args_.b_span, p.k - 1) + 1, mode.transposed, random);
      args_.b_scales[b_scales_.size() - 1] = scales.on_device();
      scales.upload(copies_.get());
    }
  }

  int rows_of_b_scale() const { return args_.b_span == ScaleSpan::kBlock ? kScaleBlock : 1; }

  int span_at(ScaleSpan span, int k) const {
    if (span == ScaleSpan::kOwner) return owner_of(schedule(), k);
    return span == ScaleSpan::kBlock ? k / kScaleBlock : 0;
  }

  double a_scale(int row, int k) const {
    return a_scales_ ? a_scales_->at(row, span_at(args_.a_span, k)) : 1;
  }

  double b_scale(int row, int k) const {
    const int pair = row < second_b() ? 0 : 1, own = row - pair * second_b();
    return fp8_ ? b_scales_[pair].at(own / rows_of_b_scale(), span_at(args_.b_span, k)) : 1;
  }

  int shard_begin(int rank) const { return shard_begin(rank, problem_.m); }

  // A strip for each shard, the rank's own first. Each peer's comes in slices along K.
  Schedule plan(const GemmKernel& kernel) const {
    const Problem& p = problem_;
    Schedule s{.m = p.m,
               .n = p.n,
               .k = p.k,
               .columns_after = {p.second_n},
               .tile_m = kernel.tile_m,
               .tile_n = kernel.tile_n,
               .group_m = 2,
               .first_column = p.rotated ? ceil_div(p.n, kernel.tile_n) - 1 : 0,
               .input_begin = shard_begin(p.rank),
               .input_end = shard_begin(p.rank + 1)};
    for (int i = 0; i < p.ranks; ++i) {
      const int peer = (p.rank + i) % p.ranks;
      const Strip strip{shard_begin(peer), shard_begin(peer + 1)};
      if (strip.begin == strip.end) continue;
      s.strips[s.strip_count++] = strip;
      for (int k = 0; k < p.k && peer != p.rank; k += slice()) {
        s.chunks[s.chunk_count++] = {strip.begin, strip.end, k};
      }
    }
    s.k_parts = p.parts;
    s.mixes_rows = p.mixed && kernel.mixes_rows;
    if (s.mixes_rows) {
      s.strips[0] = {0, p.m};
      s.strip_count = 1;
    }
    return s;
  }

  void upload(const Matrix& matrix, const std::byte* dense, size_t rows, size_t columns) {
    copy(matrix.at(0, 0), matrix.ld, dense, columns, rows, columns, matrix.bytes);
  }

  std::vector<double> reference(int begin, int end) const {
    const int m = end - begin, n = problem_.n, k = problem_.k, width = columns_of_c();
    std::vector<double> weights(k * n), sums(n), c;  // [k, n], one row's, and [m, width]
    for (int i = 0; i < k * n; ++i) {
      weights[i] =
          get(b(), args_.b_layout == FERRY_LAYOUT_KN ? i : i % n * k + i / n, args_.b_dtype) *
          b_scale(i % n, i / n);
    }
    for (int row = 0; row < m; ++row) {
      for (int j = 0; j < n; ++j) sums[j] = problem_.bias ? get(bias(), j, dtype_) : 0;
      for (int i = 0; i < k; ++i) {
        const double factor = get(a(begin + row, 0), i, a_dtype()) * a_scale(begin + row, i);
        for (int j = 0; j < n; ++j) sums[j] += factor * weights[i * n + j];
      }
      for (int j = 0; j < width; ++j) {
        c.push_back(problem_.swiglu ? sums[j] / (1 + std::exp(-sums[j])) * sums[width + j]
                                    : sums[j]);
      }
    }
    return c;
  }

  Problem problem_;
  std::optional<Fp8Mode> fp8_;
  ferry_dtype dtype_;
  Owned<std::byte> host_;  // A, B and the bias, dense
  std::optional<RigScales> a_scales_;
  std::vector<RigScales> b_scales_;  // by pair
  Matrix input_, gathered_, b_, bias_, c_;
  Owned<Control> control_ = on_device<Control>(1, 0);
  size_t partial_count_ = problem_.parts > 1 ? 64 : 1;
  Owned<Partials> partials_ = on_device<Partials>(partial_count_, 0);
  Owned<FaultPage> fault_page_ = pinned<FaultPage>(1);
  Owned<uint32_t> raised_ = pinned<uint32_t>(1), seen_ = pinned<uint32_t>(1);
  Owned<MoveTable> table_ = on_device<MoveTable>(1, 0);
  Owned<CUstream_st> compute_ = new_stream(), copies_ = new_stream();
  GemmArgs args_{};
};

using Variant = std::tuple<GemmKernel, ferry_dtype, ferry_layout, std::optional<Fp8Mode>>;

// Each FP8 kernel in each of its loops. The types and the kinds of scales come in turn.
inline std::vector<Variant> fp8_variants() {
  constexpr ferry_scaling kTensor = FERRY_SCALING_TENSOR, kRows = FERRY_SCALING_ROWS,
                          kBlocks = FERRY_SCALING_BLOCKS;
  constexpr ferry_dtype kE4 = FERRY_E4M3FN, kE5 = FERRY_E5M2;
  const std::vector<Fp8Mode> by_loop[kFp8Loops] = {
      {{kE4, kE4, kRows, kRows}, {kE5, kE4, kRows, kTensor}, {kE5, kE5, kTensor, kRows}},
      {{kE4, kE4, kRows, kRows, true}, {kE4, kE4, kTensor, kTensor, true}},
      {{kE4, kE4, kBlocks, kBlocks, false, true},
       {kE4, kE5, kBlocks, kBlocks, true},
       {kE4, kE4, kBlocks, kBlocks},
       {kE4, kE4, kBlocks, kRows},
       {kE4, kE4, kRows, kBlocks, false, true}}};
  std::vector<Variant> all;
  for (const GemmKernel& kernel : gemm_kernels()) {
    if (kernel.fp8[kFullSums].flops == 0) continue;
    for (const std::vector<Fp8Mode>& modes : by_loop) {
      all.emplace_back(kernel, all.size() % 2 == 0 ? FERRY_BF16 : FERRY_F16, FERRY_LAYOUT_NK,
                       modes[all.size() / kFp8Loops % modes.size()]);
    }
  }
  return all;
}

class KernelTest : public testing::TestWithParam<Variant> {
 protected:
  void SetUp() override {
    cudaDeviceProp device{};
    if (cudaGetDeviceProperties(&device, 0) != cudaSuccess || device.major != 9) {
      GTEST_SKIP() << "no Hopper GPU";
    }
    ASSERT_EQ(load_gemm_kernels(), cudaSuccess);
  }

  static Rig rig(const Problem& problem) {
    const auto& [kernel, dtype, layout, fp8] = GetParam();
    return {problem, kernel, dtype, layout, fp8};
  }

  static void check(const Problem& problem) {
    SCOPED_TRACE(testing::Message() << problem.m << " x " << problem.n << " x " << problem.k);
    Rig gemm = rig(problem);
    gemm.deliver_all();
    gemm.launch();
    gemm.finish();
    EXPECT_EQ(gemm.wrong_elements(), 0);
  }

  // Until it is delivered, a chunk holds NaN.
  static void check_late_chunks(const Problem& problem) {
    Rig gemm = rig(problem);
    gemm.launch();
    for (int chunk = 0; chunk < gemm.schedule().chunk_count; ++chunk) {
      std::this_thread::sleep_for(std::chrono::microseconds(300));
      gemm.deliver(chunk);
    }
    gemm.finish();
    EXPECT_EQ(gemm.wrong_elements(), 0);
    EXPECT_EQ(gemm.fault_page().poison, 0U);
  }
};

inline std::string name_of(const testing::TestParamInfo<Variant>& info) {
  const auto& [kernel, dtype, layout, fp8] = info.param;
  std::string operands = layout == FERRY_LAYOUT_KN ? "_kn" : "_nk";
  if (fp8) {
    const auto named = [](ferry_dtype type, ferry_scaling scaling) {
      return (type == FERRY_E5M2 ? "_e5m2" : "_e4m3") +
             std::string(std::array{"_tensor", "_rows", "_blocks"}[scaling]);
    };
    operands = named(fp8->a_dtype, fp8->a_scaling) + named(fp8->b_dtype, fp8->b_scaling) +
               (fp8->fast ? "_fast" : "");
  }
  return std::to_string(kernel.tile_m) + "x" + std::to_string(kernel.tile_n) +
         (dtype == FERRY_F16 ? "_f16" : "_bf16") + operands;
}

}  // namespace ferry::cuda
