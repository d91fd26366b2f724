// One GEMM on random data. The test plays the engines: it delivers chunks from pinned memory.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "kernels/cuda/gemm.hpp"

namespace ferry::cuda {

inline void must(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

template <typename T>
using Owned = std::unique_ptr<T, cudaError_t (*)(T*)>;

template <typename T>
Owned<T> on_device(size_t count, int fill) {
  void* memory = nullptr;
  must(cudaMalloc(&memory, count * sizeof(T)));
  must(cudaMemset(memory, fill, count * sizeof(T)));
  return {static_cast<T*>(memory), [](T* owned) { return cudaFree(owned); }};
}

template <typename T>
Owned<T> pinned(size_t count) {
  void* memory = nullptr;
  must(cudaMallocHost(&memory, count * sizeof(T)));
  std::uninitialized_value_construct_n(static_cast<T*>(memory), count);
  return {static_cast<T*>(memory), [](T* owned) { return cudaFreeHost(owned); }};
}

template <typename T>
void store(T* on_device, const T& value) {
  must(cudaMemcpy(static_cast<void*>(on_device), static_cast<const void*>(&value), sizeof(T),
                  cudaMemcpyHostToDevice));
  must(cudaDeviceSynchronize());
}

inline Owned<CUstream_st> new_stream() {
  cudaStream_t stream = nullptr;
  must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

// In elements: from an aligned address, and past a row length rounded up to 16 bytes.
struct Placement {
  int offset = 0, padding = 0;
  bool pinned = false;  // in host memory
};

struct Problem {
  int m, n, k;
  int ranks = 3, rank = 1;
  int workers = 1000;
  bool bias = false;
  Placement input, gathered, b, c;
  int parts = 1;
  bool mixed = false;    // one strip, if the kernel can mix rows
  bool rotated = false;  // the last column of tiles comes first
};

// It starts as NaN, and its allocation ends with its last element.
struct Matrix {
  static constexpr uint16_t kUnwritten = 0xFFFF;

  Matrix(int height, int width, Placement placement)
      : offset(placement.offset),
        ld(round_up(width, 8) + placement.padding),
        size(offset + std::max(height - 1, 0) * ld + width),
        memory(placement.pinned ? pinned<uint16_t>(size) : on_device<uint16_t>(size, 0xFF)) {
    if (placement.pinned) std::fill_n(memory.get(), size, kUnwritten);
    must(cudaStreamSynchronize(nullptr));
  }

  uint16_t* at(int row, int column) const { return memory.get() + offset + row * ld + column; }

  int64_t offset, ld, size;
  Owned<uint16_t> memory;
};

class Rig {
 public:
  Rig(const Problem& p, const GemmKernel& kernel, ferry_dtype dtype, ferry_layout layout)
      : problem_(p),
        half_(dtype == FERRY_F16),
        host_(pinned<uint16_t>((p.m + p.n) * p.k + p.n)),
        input_(shard_begin(p.rank + 1) - shard_begin(p.rank), p.k, p.input),
        gathered_(p.m, p.k, p.gathered),
        b_(layout == FERRY_LAYOUT_KN ? p.k : p.n, layout == FERRY_LAYOUT_KN ? p.n : p.k, p.b),
        bias_(1, p.n, {1}),
        c_(p.m, p.n, p.c) {
    std::mt19937 random(p.m + p.n + p.k);
    std::uniform_real_distribution<float> values(-1, 1);
    std::generate_n(host_.get(), (p.m + p.n) * p.k + p.n, [&] { return narrow(values(random)); });
    *raised_ = kRaised;
    fault_page_->ranks[0].timeout_ticks = 20'000'000'000;
    args_ = {.input = {input_.at(0, 0), input_.ld, dtype},
             .gathered = {p.ranks > 1 ? gathered_.at(0, 0) : nullptr, gathered_.ld, dtype},
             .pairs = {Pair::of({b_.at(0, 0), b_.ld}, {c_.at(0, 0), c_.ld},
                                p.bias ? bias_.at(0, 0) : nullptr)},
             .b_dtype = dtype,
             .c_dtype = dtype,
             .b_layout = layout,
             .workers = p.workers,
             .watch = {control_.get(), fault_page_.get(), 0, 100'000},
             .schedule = plan(kernel)};

    store(&control_->peers[0], control_.get());
    const Schedule& s = args_.schedule;
    upload(input_, a(s.input_begin, 0), s.input_end - s.input_begin, p.k);
    const int b_width = layout == FERRY_LAYOUT_KN ? p.n : p.k;
    upload(b_, b(), p.n * p.k / b_width, b_width);
    upload(bias_, bias(), 1, p.n);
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
  const uint16_t* a(int row, int column) const { return a() + row * problem_.k + column; }

  // It blocks, but waits for no kernel.
  void copy(uint16_t* to, size_t to_ld, const uint16_t* from, size_t from_ld, size_t rows,
            size_t columns) {
    must(cudaMemcpy2DAsync(to, to_ld * 2, from, from_ld * 2, columns * 2, rows, cudaMemcpyDefault,
                           copies_.get()));
    must(cudaStreamSynchronize(copies_.get()));
  }

  // Likewise.
  bool is_raised(int signal) {
    must(cudaMemcpyAsync(seen_.get(), &control_->signals[signal], sizeof(uint32_t),
                         cudaMemcpyDeviceToHost, copies_.get()));
    must(cudaStreamSynchronize(copies_.get()));
    return *seen_ == kRaised;
  }

  // Each move is a list of its own.
  void set_moves(const std::vector<Move>& moves, int groups) {
    const auto table = std::make_unique<MoveTable>();
    std::ranges::copy(moves, table->moves);
    for (size_t i = 0; i <= moves.size(); ++i) table->starts[i] = i;
    store(table_.get(), *table);
    args_.movers = {table_.get(), 0, static_cast<int32_t>(moves.size()), groups};
  }

  // What deliver() does, for movers to do.
  Move move_of(int index) const {
    const Arrival& chunk = schedule().chunks[index];
    return {.to = reinterpret_cast<std::byte*>(gathered_.at(chunk.row_begin, chunk.k_begin)),
            .from = reinterpret_cast<const std::byte*>(a(chunk.row_begin, chunk.k_begin)),
            .width = 2UL * std::min(kSlice, problem_.k - chunk.k_begin),
            .height = static_cast<uint64_t>(chunk.row_end - chunk.row_begin),
            .to_pitch = 2UL * gathered_.ld,
            .from_pitch = 2UL * problem_.k,
            .awaited = kNoSignal,
            .signal = static_cast<int16_t>(index)};
  }

  void deliver(int index) {
    const Move move = move_of(index);
    must(cudaMemcpy2DAsync(move.to, move.to_pitch, move.from, move.from_pitch, move.width,
                           move.height, cudaMemcpyHostToDevice, copies_.get()));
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
    const double rounding = half_ ? 0x1p-11 : 0x1p-8, summing = 1e-6 * problem_.k;
    const std::vector<double> expected = reference(begin, end);
    int64_t wrong = 0;
    for (int row = 0; row < end - begin; ++row) {
      for (int column = 0; column < problem_.n; ++column) {
        uint16_t& bits = c[matrix.offset + row * matrix.ld + column];
        const double exact = expected[row * problem_.n + column];
        wrong += std::abs(widen(bits) - exact) <= rounding * std::abs(exact) + summing ? 0 : 1;
        bits = Matrix::kUnwritten;
      }
    }
    return wrong + matrix.size - std::ranges::count(c, Matrix::kUnwritten);
  }

 private:
  static constexpr int kSlice = 3 * kSliceAlignment;

  std::span<Partials> partials() const { return {partials_.get(), partial_count_}; }

  const uint16_t* a() const { return host_.get(); }
  const uint16_t* b() const { return a() + problem_.m * problem_.k; }
  const uint16_t* bias() const { return b() + problem_.n * problem_.k; }

  uint16_t narrow(float value) const {
    return half_ ? __half_raw(__float2half(value)).x : __nv_bfloat16_raw(__float2bfloat16(value)).x;
  }

  double widen(uint16_t bits) const {
    return half_ ? __half2float(__half_raw{bits}) : __bfloat162float(__nv_bfloat16_raw{bits});
  }

  int shard_begin(int rank) const { return shard_begin(rank, problem_.m); }

  // A strip for each shard, the rank's own first. Each peer's comes in slices along K.
  Schedule plan(const GemmKernel& kernel) const {
    const Problem& p = problem_;
    Schedule s{.m = p.m,
               .n = p.n,
               .k = p.k,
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
      for (int k = 0; k < p.k && peer != p.rank; k += kSlice) {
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

  void upload(const Matrix& matrix, const uint16_t* dense, size_t rows, size_t columns) {
    copy(matrix.at(0, 0), matrix.ld, dense, columns, rows, columns);
  }

  std::vector<double> reference(int begin, int end) const {
    const int m = end - begin, n = problem_.n, k = problem_.k;
    std::vector<double> weights(k * n), c(m * n);  // [k, n] and [m, n]
    for (int i = 0; i < k * n; ++i) {
      weights[i] = widen(b()[args_.b_layout == FERRY_LAYOUT_KN ? i : i % n * k + i / n]);
    }
    for (int row = 0; row < m; ++row) {
      double* sums = &c[row * n];
      for (int j = 0; j < n && problem_.bias; ++j) sums[j] = widen(bias()[j]);
      for (int i = 0; i < k; ++i) {
        const double factor = widen(*a(begin + row, i));
        for (int j = 0; j < n; ++j) sums[j] += factor * weights[i * n + j];
      }
    }
    return c;
  }

  Problem problem_;
  bool half_;
  Owned<uint16_t> host_;  // A, B and the bias, dense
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

using Variant = std::tuple<GemmKernel, ferry_dtype, ferry_layout>;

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
    const auto& [kernel, dtype, layout] = GetParam();
    return {problem, kernel, dtype, layout};
  }
};

inline std::string name_of(const testing::TestParamInfo<Variant>& info) {
  const auto& [kernel, dtype, layout] = info.param;
  return std::to_string(kernel.tile_m) + "x" + std::to_string(kernel.tile_n) +
         (dtype == FERRY_F16 ? "_f16" : "_bf16") + (layout == FERRY_LAYOUT_KN ? "_kn" : "_nk");
}

}  // namespace ferry::cuda
