// The sum of several matrices, element by element: in source order, in fp32, rounded once to
// nearest even. Every back end gives the same bits. The sum starts from the first source, so -0
// survives, and every NaN comes out as the type's positive quiet one.
#pragma once

#include <cstddef>

#include "ferry/detail/control.hpp"
#include "kernels/common/thread.hpp"
#include "kernels/host/sum.hpp"

namespace ferry {

FERRY_HD constexpr int element_bytes(ferry_dtype dtype) {
  return dtype == FERRY_F32 ? 4 : dtype == FERRY_BYTE ? 1 : 2;
}

// Runs on any number of groups. Leading dimensions count elements, and pointers are aligned to one.
struct ReduceArgs {
  static constexpr int kThreads = 256;

  ferry_dtype dtype;
  int32_t sources;
  int64_t rows, columns;
  void* to;  // may be one of the sources
  int64_t to_ld;
  const void* bias;  // optional: one for each column, added last
  const void* from[kMaxRanks];
  int64_t from_ld[kMaxRanks];
  float factor = 1;  // of the sources' sum, before the bias
};

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
namespace reduce_detail {

// A link is far away, so each thread has this many sources' loads under way before it adds.
inline constexpr int kInFlight = 8;

template <ferry_dtype kDtype>
FERRY_HD float widen(uint32_t bits) {
  float value;
  if constexpr (kDtype == FERRY_F16) {
#if defined(__CUDA_ARCH__)
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<uint16_t>(bits)));
#else
    value = __builtin_bit_cast(_Float16, static_cast<uint16_t>(bits));
#endif
  } else {
    value = __builtin_bit_cast(float, kDtype == FERRY_BF16 ? bits << 16 : bits);
  }
  return value;
}

template <ferry_dtype kDtype>
FERRY_HD uint32_t narrow(float value) {
  const auto bits = __builtin_bit_cast(uint32_t, value);
  uint32_t rounded = bits;
  if constexpr (kDtype == FERRY_BF16) {
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  } else if constexpr (kDtype == FERRY_F16) {
    uint16_t half;
#if defined(__CUDA_ARCH__)
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
#else
    half = __builtin_bit_cast(uint16_t, static_cast<_Float16>(value));
#endif
    rounded = half;
  }
  return value != value ? quiet_nan(kDtype) : rounded;
}

// What one instruction loads: 16 bytes, or a single element.
template <ferry_dtype kDtype, int kBytes>
struct Pack {
  static constexpr int kPerWord = 4 / element_bytes(kDtype);
  static constexpr int kElements = kBytes / element_bytes(kDtype);
#if defined(__CUDA_ARCH__)
  using Vector = uint4;
#else
  using Vector = uint32_t __attribute__((ext_vector_type(4)));
#endif

  uint32_t words[4];

  FERRY_HD static Pack load(const std::byte* from) {
    if constexpr (kBytes == 16) {
      const Vector vector = *reinterpret_cast<const Vector*>(from);
      return {{vector.x, vector.y, vector.z, vector.w}};
    } else if constexpr (kBytes == 4) {
      return {{*reinterpret_cast<const uint32_t*>(from)}};
    } else {
      return {{*reinterpret_cast<const uint16_t*>(from)}};
    }
  }
  FERRY_HD void store(std::byte* to) const {
    if constexpr (kBytes == 16) {
      *reinterpret_cast<Vector*>(to) = Vector{words[0], words[1], words[2], words[3]};
    } else if constexpr (kBytes == 4) {
      *reinterpret_cast<uint32_t*>(to) = words[0];
    } else {
      *reinterpret_cast<uint16_t*>(to) = static_cast<uint16_t>(words[0]);
    }
  }
  FERRY_HD float get(int i) const {
    return widen<kDtype>(words[i / kPerWord] >> i % kPerWord * 16);
  }
  FERRY_HD void set(int i, float value) {
    words[i / kPerWord] |= narrow<kDtype>(value) << i % kPerWord * 16;
  }
};

template <ferry_dtype kDtype, int kBytes, typename From>
FERRY_HD void sum_pack(std::byte* to, int sources, From from, Scaling scaling) {
  using Loaded = Pack<kDtype, kBytes>;
  float sums[Loaded::kElements];
#pragma unroll
  for (float& sum : sums) sum = -0.0F;  // which added to anything leaves it as it is
  for (int first = 0; first < sources; first += kInFlight) {
    // With no branch between them, the look-ups of the addresses overlap too.
    const std::byte* addresses[kInFlight];
#pragma unroll
    for (int s = 0; s < kInFlight; ++s) addresses[s] = from(lesser(first + s, sources - 1));
    Loaded held[kInFlight] = {};
#pragma unroll
    for (int s = 0; s < kInFlight; ++s) {
      if (first + s < sources) held[s] = Loaded::load(addresses[s]);
    }
#pragma unroll
    for (int s = 0; s < kInFlight; ++s) {
      if (first + s >= sources) break;
#pragma unroll
      for (int i = 0; i < Loaded::kElements; ++i) sums[i] += held[s].get(i);
      if (scaling.factor == 1 || first + s + 1 != scaling.terms) continue;
#pragma unroll
      for (float& sum : sums) sum *= scaling.factor;
    }
  }
  Loaded result{};
#pragma unroll
  for (int i = 0; i < Loaded::kElements; ++i) result.set(i, sums[i]);
  result.store(to);
}

// Bytes `begin` up to `end` of every row.
template <ferry_dtype kDtype, int kBytes, typename To, typename From>
FERRY_HD void sum_packs(int64_t rows, int64_t begin, int64_t end, To to, int sources, From from,
                        Scaling scaling, const Thread& thread) {
  const int64_t width = (end - begin) / kBytes;
  for (int64_t i = int64_t{thread.group} * thread.lanes + thread.lane; i < rows * width;
       i += int64_t{thread.groups} * thread.lanes) {
    const int64_t row = rows == 1 ? 0 : i / width;
    const int64_t at = begin + (i - row * width) * kBytes;
    sum_pack<kDtype, kBytes>(
        to(row) + at, sources, [&](int s) { return from(s, row) + at; }, scaling);
  }
}

template <ferry_dtype kDtype, typename To, typename From>
FERRY_HD void sum_typed(int64_t rows, int64_t columns, bool aligned, To to, int sources, From from,
                        Scaling scaling, const Thread& thread) {
  const int64_t bytes = columns * element_bytes(kDtype);
  const int64_t whole = aligned ? bytes / 16 * 16 : 0;
  sum_packs<kDtype, 16>(rows, 0, whole, to, sources, from, scaling, thread);
  sum_packs<kDtype, element_bytes(kDtype)>(rows, whole, bytes, to, sources, from, scaling, thread);
}

}  // namespace reduce_detail
#endif

// This thread's share of a sum. to(row) and from(source, row) give the first byte of a row, and
// `aligned` says that every one of them is aligned to 16.
template <typename To, typename From>
FERRY_HD void sum_share(ferry_dtype dtype, int64_t rows, int64_t columns,
                        [[maybe_unused]] bool aligned, To to, int sources, From from,
                        const Thread& thread, Scaling scaling = {}) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  if (dtype == FERRY_BF16) {
    reduce_detail::sum_typed<FERRY_BF16>(rows, columns, aligned, to, sources, from, scaling,
                                         thread);
  } else if (dtype == FERRY_F16) {
    reduce_detail::sum_typed<FERRY_F16>(rows, columns, aligned, to, sources, from, scaling, thread);
  } else {
    reduce_detail::sum_typed<FERRY_F32>(rows, columns, aligned, to, sources, from, scaling, thread);
  }
#else
  // On the host a share is a run of elements, counted along the rows.
  const auto share = ceil_div<int64_t>(rows * columns, thread.groups);
  const int64_t end = lesser(share * (thread.group + 1), rows * columns);
  for (int64_t at = share * thread.group; at < end;) {
    const int64_t row = at / columns, offset = at % columns * element_bytes(dtype);
    const int64_t count = lesser(columns - at % columns, end - at);
    const std::byte* runs[kMaxRanks + 1];
    for (int s = 0; s < sources; ++s) runs[s] = from(s, row) + offset;
    host::sum(dtype, to(row) + offset, runs, sources, count, scaling);
    at += count;
  }
#endif
}

FERRY_HD void run_task(const ReduceArgs& args, const Thread& thread) {
  const int64_t size = element_bytes(args.dtype);
  const auto bits_of = [&](const void* first, int64_t ld) {
    return reinterpret_cast<uintptr_t>(first) | (args.rows > 1 ? ld * size : 0);
  };
  uint64_t bits = bits_of(args.to, args.to_ld) | bits_of(args.bias, 0);
  for (int s = 0; s < args.sources; ++s) bits |= bits_of(args.from[s], args.from_ld[s]);
  sum_share(
      args.dtype, args.rows, args.columns, bits % 16 == 0,
      [&](int64_t row) { return static_cast<std::byte*>(args.to) + row * args.to_ld * size; },
      args.sources + (args.bias != nullptr ? 1 : 0),
      [&](int s, int64_t row) {
        return s < args.sources
                   ? static_cast<const std::byte*>(args.from[s]) + row * args.from_ld[s] * size
                   : static_cast<const std::byte*>(args.bias);
      },
      thread, {args.factor, args.sources});
}

}  // namespace ferry
