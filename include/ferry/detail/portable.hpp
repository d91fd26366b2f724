// The only place where host C++, CUDA and HIP differ for shared code: atomics, fences and clocks.
//
// Loads and stores here are relaxed and at system scope, so that a peer, an engine or the host may
// be on the other side. Order comes from the fences: store data, fence_release(), store the flag;
// poll the flag, fence_acquire() once, read the data.
#pragma once

#include <chrono>
#include <cstdint>
#include <thread>

#if defined(__CUDACC__) || defined(__HIP__)
#define FERRY_HD __attribute__((host)) __attribute__((device)) inline
#else
#define FERRY_HD inline
#endif

// PTX has fences that only acquire or only release from sm_90 and CUDA 12.8 on. Toolkits up to 13.0
// take them for older GPUs too, and emit an illegal instruction.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && \
    __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define FERRY_ONE_WAY_FENCES
#endif

namespace ferry {

template <typename T>
FERRY_HD constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
FERRY_HD constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

// std::min and std::max are host functions to nvcc.
template <typename T>
FERRY_HD constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
FERRY_HD constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

// On the host the accesses themselves acquire and release, which costs nothing on x86 and is what
// ThreadSanitizer understands.
template <typename Word>
FERRY_HD Word load_relaxed(const Word* address) {
#if defined(__CUDA_ARCH__)
  return *static_cast<const volatile Word*>(address);  // PTX: volatile is relaxed at system scope
#elif defined(__HIP_DEVICE_COMPILE__)
  return __hip_atomic_load(address, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
#else
  return __atomic_load_n(address, __ATOMIC_ACQUIRE);
#endif
}

template <typename Word>
FERRY_HD void store_relaxed(Word* address, Word value) {
#if defined(__CUDA_ARCH__)
  *static_cast<volatile Word*>(address) = value;
#elif defined(__HIP_DEVICE_COMPILE__)
  __hip_atomic_store(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
#else
  __atomic_store_n(address, value, __ATOMIC_RELEASE);
#endif
}

// Returns the value found. Atomic among the threads of one device; use it on that device's memory.
template <typename Word>
FERRY_HD Word compare_and_swap(Word* address, Word expected, Word desired) {
#if defined(__CUDA_ARCH__)
  if constexpr (sizeof(Word) == sizeof(unsigned)) {
    return atomicCAS(address, expected, desired);
  } else {
    return atomicCAS(reinterpret_cast<unsigned long long*>(address), expected, desired);
  }
#elif defined(__HIP_DEVICE_COMPILE__)
  __hip_atomic_compare_exchange_strong(address, &expected, desired, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  return expected;
#else
  __atomic_compare_exchange_n(address, &expected, desired, false, __ATOMIC_ACQ_REL,
                              __ATOMIC_ACQUIRE);
  return expected;
#endif
}

// Returns the value before. Atomic as compare_and_swap() is.
FERRY_HD uint32_t fetch_add(uint32_t* address, uint32_t amount) {
#if defined(__CUDA_ARCH__)
  return atomicAdd(address, amount);
#elif defined(__HIP_DEVICE_COMPILE__)
  return __hip_atomic_fetch_add(address, amount, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
#else
  return __atomic_fetch_add(address, amount, __ATOMIC_ACQ_REL);
#endif
}

// A barrier among the threads of a workgroup. On the host a workgroup is one thread.
FERRY_HD void sync_workgroup() {
#if defined(__CUDA_ARCH__)
  __syncthreads();
#elif defined(__HIP_DEVICE_COMPILE__)
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
#endif
}

FERRY_HD void fence_acquire() {
#if defined(FERRY_ONE_WAY_FENCES)
  asm volatile("fence.acquire.sys;" ::: "memory");  // unlike acq_rel, it waits for nothing
#elif defined(__CUDA_ARCH__)
  asm volatile("fence.acq_rel.sys;" ::: "memory");
#elif defined(__HIP_DEVICE_COMPILE__)
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
#else
  __atomic_signal_fence(__ATOMIC_ACQUIRE);
#endif
}

FERRY_HD void fence_release() {
#if defined(FERRY_ONE_WAY_FENCES)
  asm volatile("fence.release.sys;" ::: "memory");  // unlike acq_rel, it overlaps earlier loads
#elif defined(__CUDA_ARCH__)
  asm volatile("fence.acq_rel.sys;" ::: "memory");
#elif defined(__HIP_DEVICE_COMPILE__)
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
  asm volatile("s_waitcnt vmcnt(0)" ::: "memory");  // Clang can drop the wait for its write-back
#else
  __atomic_signal_fence(__ATOMIC_RELEASE);
#endif
}

// Completes this thread's earlier stores to uncached memory, without a cache write-back.
FERRY_HD void drain_stores() {
#if defined(__CUDA_ARCH__)
  fence_release();
#elif defined(__HIP_DEVICE_COMPILE__)
  asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
#elif defined(__x86_64__)
  asm volatile("sfence" ::: "memory");  // GPU memory and doorbells are mapped write-combining
#else
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

// A barrier among an AMD workgroup waits neither for its waves' stores to reach the L2 cache, nor
// for an acquire's invalidation. So a thread calls these before the barrier: the first if another
// will release its stores, and the second if others will rely on its acquire.
FERRY_HD void finish_stores() {
#if defined(__HIP_DEVICE_COMPILE__)
  drain_stores();
#endif
}
FERRY_HD void finish_acquire() { finish_stores(); }

// A clock that never goes back. It counts nanoseconds, except on AMD GPUs, where the back end
// asks the driver for its rate.
FERRY_HD uint64_t now_ticks() {
#if defined(__CUDA_ARCH__)
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
#elif defined(__HIP_DEVICE_COMPILE__)
  return __builtin_amdgcn_s_memrealtime();
#else
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(time).count();
#endif
}

// Lets others run between two polls. `polls` is how many have failed so far.
FERRY_HD void relax([[maybe_unused]] uint32_t polls) {
#if defined(__CUDA_ARCH__)
  __nanosleep(polls < 64 ? 20 : 200);
#elif defined(__HIP_DEVICE_COMPILE__)
  __builtin_amdgcn_s_sleep(4);
#else
  if (polls < 64) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::chrono::microseconds(polls < 512 ? 50 : 500));
  }
#endif
}

}  // namespace ferry
