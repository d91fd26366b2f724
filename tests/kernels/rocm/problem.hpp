// A GEMM to launch and check, with all its memory on the host and mapped to the GPU.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>
#include <vector>

#include "base/half.hpp"
#include "kernels/rocm/gemm.hpp"
#include "tools/common/elements.hpp"

namespace ferry::rocm {

inline void require(hipError_t error) {
  if (error != hipSuccess) throw std::runtime_error(hipGetErrorName(error));
}

// Zeroed memory that ends where its mapping ends, so that the GPU faults on reading past it.
template <typename T>
class Mapped {
 public:
  explicit Mapped(size_t count = 1) : bytes_(round_up<size_t>(count * sizeof(T), getpagesize())) {
    base_ = static_cast<char*>(
        mmap(nullptr, bytes_ + kGuard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (base_ == MAP_FAILED || mprotect(base_, bytes_, PROT_READ | PROT_WRITE) != 0) {
      throw std::bad_alloc();
    }
    void* device = nullptr;
    require(hipHostRegister(base_, bytes_, hipHostRegisterMapped));
    require(hipHostGetDevicePointer(&device, base_, 0));
    host_ = reinterpret_cast<T*>(base_ + bytes_) - count;
    device_ = reinterpret_cast<T*>(static_cast<char*>(device) + bytes_) - count;
  }
  Mapped(const Mapped&) = delete;
  Mapped& operator=(const Mapped&) = delete;
  ~Mapped() {
    EXPECT_EQ(hipHostUnregister(base_), hipSuccess);
    munmap(base_, bytes_ + kGuard);
  }

  T* operator->() const { return host_; }
  T* host() const { return host_; }
  T* device() const { return device_; }

 private:
  static constexpr size_t kGuard = 1 << 20;
  size_t bytes_;
  char* base_;
  T* host_;
  T* device_;
};

// It starts as NaNs, which spoil any sum that uses padding. `tail` more of them follow the last
// row, and so shift the whole matrix off its alignment.
struct Matrix {
  Matrix(int row_count, int column_count, int padding, int tail = 0)
      : rows(row_count),
        columns(column_count),
        ld(columns + padding),
        size((rows - 1) * ld + columns + tail),
        memory(size) {
    std::fill_n(memory.host(), size, kHalfNan);
  }
  uint16_t& at(int row, int column) const { return memory.host()[row * ld + column]; }

  int rows, columns;
  int64_t ld, size;
  Mapped<uint16_t> memory;
};

struct Variant {
  int tile;
  ferry_dtype dtype;
  ferry_layout layout;
};

inline std::ostream& operator<<(std::ostream& out, const Variant& variant) {
  return out << dtype_name(variant.dtype) << (variant.layout == FERRY_LAYOUT_NK ? "_nk_" : "_kn_")
             << variant.tile;
}

// Of square tiles.
inline std::vector<Variant> variants(const std::vector<int>& tiles = {256, 128, 64}) {
  std::vector<Variant> all;
  for (const int tile : tiles) {
    for (const ferry_dtype dtype : {FERRY_BF16, FERRY_F16}) {
      all.push_back({tile, dtype, FERRY_LAYOUT_NK});
      all.push_back({tile, dtype, FERRY_LAYOUT_KN});
    }
  }
  return all;
}

// With no architecture if there is no AMD GPU. Its scratch memory serves up to 8 workers.
inline const GemmDevice& device_here() {
  static hipDeviceProp_t properties;
  static const GemmDevice device = [] {
    if (hipGetDeviceProperties(&properties, 0) != hipSuccess) return GemmDevice{};
    const std::string_view name = properties.gcnArchName;
    const size_t bytes = gemm_scratch_bytes(8);
    void* scratch = nullptr;
    require(hipMalloc(&scratch, bytes));
    return GemmDevice{name.substr(0, name.find(':')),
                      properties.multiProcessorCount,
                      {static_cast<std::byte*>(scratch), bytes}};
  }();
  return device;
}

inline std::span<const GemmKernel> kernels_here() {
  return gemm_kernels(device_here().architecture);
}

inline void start(const GemmArgs& args) { require(launch_gemm(args, device_here(), nullptr)); }

struct Shape {
  int m, n, k;
  int padding = 0;  // of every matrix's rows
  int tail_a = 0, tail_b = 0, tail_c = 0;
  bool bias = false;
};

// Inputs are small multiples of 1/4, so every fp32 sum is exact in any order, and C must match the
// reference bit for bit. Most sums need rounding, and many are ties.
struct Problem {
  static constexpr uint16_t kUnwritten = 0x0123;  // in both types, too small to be a result

  Problem(const Variant& variant, const Shape& shape)
      : transposed(variant.layout == FERRY_LAYOUT_KN),
        a(shape.m, shape.k, shape.padding, shape.tail_a),
        b(transposed ? shape.k : shape.n, transposed ? shape.n : shape.k, shape.padding,
          shape.tail_b),
        bias(1, shape.n, 0, shape.tail_b),
        c(shape.m, shape.n, shape.padding, shape.tail_c) {
    std::fill_n(c.memory.host(), c.size, kUnwritten);
    std::mt19937 random(shape.m + shape.k);
    for (const Matrix* matrix : {&a, &b, &bias}) {
      for (int i = 0; i < matrix->rows * matrix->columns; ++i) {
        matrix->at(i / matrix->columns, i % matrix->columns) =
            to_half(variant.dtype, (static_cast<int>(random() % 63) - 31) / 4.0);
      }
    }
    fault_page->ranks[0].timeout_ticks = 12'000'000'000;  // two minutes at 100 MHz
    args = {.input = {a.memory.device(), a.ld, variant.dtype},
            .pairs = {Pair::of({b.memory.device(), b.ld}, {c.memory.device(), c.ld},
                               shape.bias ? bias.memory.device() : nullptr)},
            .b_dtype = variant.dtype,
            .c_dtype = variant.dtype,
            .b_layout = variant.layout,
            .workers = 3,
            .watch = {control.device(), fault_page.device(), 0, 100'000},
            .schedule = {.m = shape.m,
                         .n = shape.n,
                         .k = shape.k,
                         .tile_m = variant.tile,
                         .tile_n = variant.tile,
                         .group_m = 2,
                         .input_end = shape.m,
                         .strip_count = 1,
                         .strips = {{0, shape.m}}}};
  }

  uint16_t& weight(int column, int k) const {
    return transposed ? b.at(k, column) : b.at(column, k);
  }

  void run() const {
    start(args);
    require(hipDeviceSynchronize());
  }

  uint16_t expected(int row, int column) const {
    const auto values = half_values(args.c_dtype);
    double sum = args.pairs[0].bias != nullptr ? values[bias.at(0, column)] : 0;
    for (int k = 0; k < a.columns; ++k) {
      sum += double{values[a.at(row, k)]} * values[weight(column, k)];
    }
    return to_half(args.c_dtype, sum);
  }

  // Whether the rows of every strip are right, and nothing else in C's memory was written.
  testing::AssertionResult verdict() const {
    if (fault_page->poison != 0)
      return testing::AssertionFailure() << "the kernel reported a fault";
    if (!is_reset()) return testing::AssertionFailure() << "a counter is not 0";
    const std::span strips(args.schedule.strips, args.schedule.strip_count);
    const auto is_nan = [&](uint16_t bits) { return std::isnan(from_half(args.c_dtype, bits)); };
    for (int64_t i = 0; i < c.size; ++i) {
      const int row = i / c.ld;
      const int column = i % c.ld;
      const bool computed = column < c.columns && std::ranges::any_of(strips, [&](Strip strip) {
                              return strip.begin <= row && row < strip.end;
                            });
      const uint16_t want = computed ? expected(row, column) : kUnwritten;
      const uint16_t got = c.memory.host()[i];
      if (got != want && !(computed && is_nan(got) && is_nan(want))) {
        return testing::AssertionFailure()
               << "C[" << row << ", " << column << "] is " << from_half(args.c_dtype, got)
               << ", not " << from_half(args.c_dtype, want);
      }
    }
    return testing::AssertionSuccess();
  }

  // Whether the kernel has left its counters as the next launch needs them.
  bool is_reset() const {
    const auto zeros = [](const auto& words) { return std::ranges::max(words) == 0; };
    return control->stopped == 0 && zeros(control->parts_stored) &&
           std::ranges::all_of(control->drawn_by_xcd, zeros);
  }

  bool transposed;
  Matrix a, b, bias, c;
  Mapped<Control> control;
  Mapped<FaultPage> fault_page;
  GemmArgs args{};
};

}  // namespace ferry::rocm
