// Makes, sums and compares data on the GPU.
#pragma once

#include <ferry/ferry.h>

#include "bench/cuda/runtime.hpp"

namespace ferry::bench {

// Uniform in [-1, 1]. The type may be e4m3fn too, with two elements in each of `values`.
void fill_uniform(ferry_dtype dtype, uint16_t* values, size_t count, uint64_t seed,
                  const Stream& stream);

// Uniform in [0.5, 1.5].
void fill_scales(float* scales, size_t count, uint64_t seed, const Stream& stream);

// With NaNs.
void poison(uint16_t* values, size_t count, const Stream& stream);

// Adds `terms` to `first` in fp32, and rounds once. They lie `stride` apart. It is quickest if all
// are aligned to 16 bytes.
void sum_terms(ferry_dtype dtype, uint16_t* to, const uint16_t* first, const uint16_t* others,
               int terms, size_t stride, size_t count, const Stream& stream);

// Each row of `both` has `columns` of a gate, and then as many of up. `to` gets silu(gate) * up. It
// is quickest if `columns` is a multiple of 8.
void activate(ferry_dtype dtype, uint16_t* to, const uint16_t* both, size_t rows, size_t columns,
              const Stream& stream);

struct Tolerance {
  float relative = 0, absolute = 0;  // their sum is allowed
};

struct Differences {
  uint64_t wrong;     // elements that are NaN, or too far from the expected ones
  uint64_t poisoned;  // those of them that are as poison() left them
};

class Comparer {
 public:
  explicit Comparer(const Stream& stream);

  // `found` is dense, and the rows of `expected` lie `ld` apart. Both wait for the stream.
  Differences compare(ferry_dtype dtype, const uint16_t* found, const uint16_t* expected, size_t ld,
                      size_t rows, size_t columns, Tolerance tolerance) const;
  uint64_t count_wrong(ferry_dtype dtype, const uint16_t* found, const uint16_t* expected,
                       size_t count, Tolerance tolerance) const {
    return compare(dtype, found, expected, count, 1, count, tolerance).wrong;
  }

 private:
  const Stream& stream_;
  DeviceArray<std::byte> state_;  // of the global reduce
  DeviceArray<Differences> differences_;
};

}  // namespace ferry::bench
