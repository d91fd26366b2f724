// A reduction across the blocks of one launch on one device, with no cache write-back.
//
// Each block writes its own row of partial results with device-scope atomic stores, and behind a
// barrier its first thread counts the block, which publishes the row. The block that counts last
// acquires once, sets the count back to 0, and combines the rows. No block waits for another, and
// the count never passes the number of blocks, so it cannot wrap.
//
// AMD: such a store goes through the XCD's L2 cache, so waiting for it to complete stands in for a
// release, which would write the whole cache back. The reader's acquire cannot go: its own caches
// may hold the rows of an earlier launch.
// NVIDIA: PTX orders nothing without a release, and the cheapest is the count itself as
// atom.release.gpu, by one thread. Unlike __threadfence() it leaves the L1 cache alone.
#pragma once

#include <cstddef>
#include <type_traits>

#include "ferry/detail/portable.hpp"

namespace ferry {
namespace reduce_detail {

inline constexpr size_t kCountBytes = 128;  // the count has a cache line to itself
inline constexpr size_t kStageBytes = 2048;
inline constexpr uint32_t kLongRow = 16;

template <typename T>
using WordOf = std::conditional_t<sizeof(T) == sizeof(uint32_t), uint32_t, uint64_t>;

template <typename To, typename From>
FERRY_HD To same_bits(const From& from, To to = {}) {
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

// A thread's place in its block. On the host a block is one thread.
struct Lane {
  uint32_t index, count;
};

FERRY_HD Lane this_lane() {
#if defined(__CUDA_ARCH__)
  return {(threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x,
          blockDim.x * blockDim.y * blockDim.z};
#elif defined(__HIP_DEVICE_COMPILE__)
  const uint32_t x = __builtin_amdgcn_workgroup_size_x(), y = __builtin_amdgcn_workgroup_size_y();
  return {(__builtin_amdgcn_workitem_id_z() * y + __builtin_amdgcn_workitem_id_y()) * x +
              __builtin_amdgcn_workitem_id_x(),
          x * y * __builtin_amdgcn_workgroup_size_z()};
#else
  return {0, 1};
#endif
}

// The steps that order the rows before their reader, as each vendor needs them.
struct NoFence {
  template <typename Word>
  FERRY_HD static void store(Word* address, Word word) {
#if defined(__CUDA_ARCH__)
    if constexpr (sizeof(Word) == sizeof(uint32_t)) {
      asm volatile("st.relaxed.gpu.u32 [%0], %1;" ::"l"(address), "r"(word) : "memory");
    } else {
      asm volatile("st.relaxed.gpu.u64 [%0], %1;" ::"l"(address), "l"(word) : "memory");
    }
#elif defined(__HIP_DEVICE_COMPILE__)
    __hip_atomic_store(address, word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
#else
    store_relaxed(address, word);
#endif
  }

  // Each thread that has stored calls this before the barrier.
  FERRY_HD static void finish() {
#if defined(__HIP_DEVICE_COMPILE__) && !defined(__GFX9__)
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");  // later families count stores otherwise
#else
    finish_stores();
#endif
  }

  // Returns how many blocks came before.
  FERRY_HD static uint32_t arrive(uint32_t* arrived) {
#if defined(__CUDA_ARCH__)
    uint32_t before;
    asm volatile("atom.release.gpu.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(arrived) : "memory");
    return before;
#else
    return fetch_add(arrived, 1);
#endif
  }

  FERRY_HD static void acquire() {
#if defined(FERRY_ONE_WAY_FENCES)
    asm volatile("fence.acquire.gpu;" ::: "memory");
#elif defined(__CUDA_ARCH__)
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
#elif defined(__HIP_DEVICE_COMPILE__)
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
    finish_acquire();
#else
    fence_acquire();
#endif
  }
};

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define FERRY_BLOCK_SHARED __attribute__((shared))
#else
#define FERRY_BLOCK_SHARED thread_local
#endif

// Adds `height` rows to the values. One thread takes each value, with several loads under way.
template <typename T, typename Combine>
FERRY_HD void fold_rows(const WordOf<T>* rows, uint32_t height, T* values, uint32_t count,
                        Combine combine) {
  const Lane lane = this_lane();
  for (uint32_t v = lane.index; v < count; v += lane.count) {
    T folded = values[v];
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#pragma unroll 16
#endif
    for (size_t y = 0; y < height; ++y) {
      folded = combine(folded, same_bits(rows[y * count + v], folded));
    }
    values[v] = folded;
  }
}

// Short rows would leave a few threads to wait for memory again and again, so the whole block
// brings those to shared memory first, a stage at a time.
template <typename T, typename Combine>
FERRY_HD void fold(const WordOf<T>* rows, uint32_t blocks, T* values, uint32_t count,
                   Combine combine) {
  const Lane lane = this_lane();
  for (uint32_t v = lane.index; v < count; v += lane.count) {
    values[v] = same_bits(rows[v], values[v]);
  }
  if (count >= kLongRow) return fold_rows(rows + count, blocks - 1, values, count, combine);

  constexpr uint32_t kStage = kStageBytes / sizeof(T);
  FERRY_BLOCK_SHARED WordOf<T> stage[kStage];
  for (uint32_t first = 1; first < blocks;) {
    const uint32_t height = lesser(blocks - first, kStage / count);
    const WordOf<T>* const from = rows + size_t{first} * count;
    for (uint32_t i = lane.index; i < height * count; i += lane.count) stage[i] = from[i];
    sync_workgroup();
    fold_rows(stage, height, values, count, combine);
    sync_workgroup();
    first += height;
  }
}

// Tests and benchmarks put other steps in the place of NoFence.
template <typename Steps, typename T, typename Combine>
FERRY_HD bool reduce(void* state, uint32_t block, uint32_t blocks, T* values, uint32_t count,
                     Combine combine) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "global_reduce takes values of 4 or 8 bytes");
  static_assert(std::is_trivially_copyable_v<T>, "global_reduce copies values by their bits");
  auto* const arrived = static_cast<uint32_t*>(state);
  auto* const rows = reinterpret_cast<WordOf<T>*>(static_cast<char*>(state) + kCountBytes);
  const Lane lane = this_lane();
  if (lane.index < count) {
    for (uint32_t v = lane.index; v < count; v += lane.count) {
      Steps::store(rows + size_t{block} * count + v, same_bits<WordOf<T>>(values[v]));
    }
    Steps::finish();
  }
  sync_workgroup();

  FERRY_BLOCK_SHARED bool is_last;
  if (lane.index == 0) {
    is_last = Steps::arrive(arrived) == blocks - 1;
    if (is_last) {
      Steps::acquire();
      Steps::store(arrived, uint32_t{0});
    }
  }
  sync_workgroup();
  if (!is_last) return false;
  fold(rows, blocks, values, count, combine);
  return true;
}

#undef FERRY_BLOCK_SHARED

}  // namespace reduce_detail

namespace device {

// The size of global_reduce()'s state: device memory, aligned to 8 bytes and zeroed once. It then
// serves any number of launches, one after another, of up to that many blocks and values.
template <typename T>
FERRY_HD constexpr size_t global_reduce_bytes(size_t blocks, size_t count = 1) {
  return reduce_detail::kCountBytes + blocks * count * sizeof(T);
}

// Combines `count` values, at least one, from each of `blocks` blocks. Every thread of those blocks
// calls it, once a launch for each state; `block` numbers them from 0.
//
// It returns true in all threads of one block, and there values[v] has become
// combine(... combine(block 0's, block 1's) ..., the last block's), whichever finished first.
// In a block of n threads only thread v % n touches values[v], so a single value may be a variable
// of the first thread. Nothing else that a block wrote is published.
template <typename T, typename Combine>
FERRY_HD bool global_reduce(void* state, uint32_t block, uint32_t blocks, T* values, uint32_t count,
                            Combine combine) {
  return reduce_detail::reduce<reduce_detail::NoFence>(state, block, blocks, values, count,
                                                       combine);
}

}  // namespace device
}  // namespace ferry
