// The Hopper instructions that the GEMM needs, other than wgmma. Shared memory is named by its
// 32-bit address.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "kernels/common/gpu/convert.hpp"

namespace ferry::cuda::ptx {

FERRY_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// True in one lane of the warp, all of which calls it.
FERRY_DEVICE bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

// Moves registers between warpgroups: every warp of the group calls it.
template <int kRegisters>
FERRY_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
FERRY_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// A barrier among kThreads of the block, apart from __syncthreads().
template <int kThreads>
FERRY_DEVICE void sync_some() {
  asm volatile("barrier.sync 1, %0;" ::"n"(kThreads) : "memory");
}

// Another such barrier, which also tells whether any of the threads passed true.
template <int kThreads>
FERRY_DEVICE bool any_among(bool mine) {
  uint32_t any = 0;
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.or.pred p, 2, %2, p; selp.u32 %0, 1, 0, "
      "p; }"
      : "=r"(any)
      : "r"(uint32_t{mine}), "n"(kThreads)
      : "memory");
  return any != 0;
}

// A barrier among all threads of the cluster.
FERRY_DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// The same place in the shared memory of the given block of the cluster.
template <typename T>
FERRY_DEVICE T& in_block(T& own, uint32_t block) {
  return *static_cast<T*>(__cluster_map_shared_rank(&own, block));
}

// Orders this thread's view of global memory before its later TMA loads.
FERRY_DEVICE void fence_async_global() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

// Orders this thread's stores to shared memory before wgmma reads them.
FERRY_DEVICE void fence_async_shared() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

FERRY_DEVICE void barrier_init(uint32_t barrier, uint32_t arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Returns once the phase of this parity is over. A new barrier counts as having ended an odd one.
FERRY_DEVICE void barrier_wait(uint32_t barrier, uint32_t parity) {
  asm volatile(
      "{ .reg .pred over;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
      "@!over bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

FERRY_DEVICE void barrier_arrive(uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// Arrives, and keeps the phase open until TMA has delivered `bytes`.
FERRY_DEVICE void barrier_expect(uint32_t barrier, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Arrives at the barrier with the same address in the given block of the cluster.
FERRY_DEVICE void barrier_arrive_at(uint32_t barrier, uint32_t block) {
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;\n"
      "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
      "r"(block)
      : "memory");
}

// Starts to copy 4 bytes from global memory. It needs no branch.
FERRY_DEVICE void copy_word_if(bool wanted, uint32_t to, const void* from) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p cp.async.ca.shared.global [%1], [%2], 4; }" ::"r"(
          uint32_t{wanted}),
      "r"(to), "l"(from)
      : "memory");
}

// Returns once this thread's copies have ended.
FERRY_DEVICE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Keeps the barrier's phase open until they have. It counts as no arrival.
FERRY_DEVICE void barrier_await_copies(uint32_t barrier) {
  asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// A counter in shared memory, which publishes to the block what came before each increment.
FERRY_DEVICE void count_up(uint32_t counter) {
  asm volatile("red.release.cta.shared::cta.add.u32 [%0], 1;" ::"r"(counter) : "memory");
}

FERRY_DEVICE uint32_t read_count(uint32_t counter) {
  uint32_t count;
  asm volatile("ld.acquire.cta.shared::cta.u32 %0, [%1];" : "=r"(count) : "r"(counter) : "memory");
  return count;
}

// Counts from 0 up to `period` - 1 and back to 0, where it returns true. It releases and acquires
// within the device.
FERRY_DEVICE bool count_round(uint32_t* counter, uint32_t period) {
  uint32_t before;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(before)
               : "l"(counter), "r"(period - 1)
               : "memory");
  return before == period - 1;
}

FERRY_DEVICE void release_count(uint32_t* counter, uint32_t amount) {
  asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(counter), "r"(amount) : "memory");
}

FERRY_DEVICE uint32_t acquire_count(const uint32_t* counter) {
  uint32_t count;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
  return count;
}

// The L2 cache gives up `passing` data first.
FERRY_DEVICE uint64_t cache_policy(bool passing) {
  uint64_t first, normal;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(first));
  asm("createpolicy.fractional.L2::evict_unchanged.b64 %0, 1.0;" : "=l"(normal));
  return passing ? first : normal;
}

// Whether the phase of this parity is over.
FERRY_DEVICE bool barrier_test(uint32_t barrier, uint32_t parity) {
  uint32_t over;
  asm volatile(
      "{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2;"
      " selp.u32 %0, 1, 0, p; }"
      : "=r"(over)
      : "r"(barrier), "r"(parity)
      : "memory");
  return over != 0;
}

// Brings the box that starts at (row, column) into the L2 cache.
FERRY_DEVICE void prefetch_box(const CUtensorMap& map, int32_t row, int32_t column) {
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(&map),
               "r"(column), "r"(row)
               : "memory");
}

FERRY_DEVICE void prefetch(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

FERRY_DEVICE void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

#define FERRY_LOAD_BOX "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"

// Loads the box that starts at (row, column). What lies outside the matrix arrives as zeros, though
// more slowly than data.
FERRY_DEVICE void load_box(uint32_t target, const CUtensorMap& map, int32_t row, int32_t column,
                           uint32_t barrier) {
  asm volatile(FERRY_LOAD_BOX " [%0], [%1, {%2, %3}], [%4];" ::"r"(target), "l"(&map), "r"(column),
               "r"(row), "r"(barrier)
               : "memory");
}

// The same, under a cache_policy().
FERRY_DEVICE void load_box(uint32_t target, const CUtensorMap& map, int32_t row, int32_t column,
                           uint32_t barrier, uint64_t policy) {
  asm volatile(FERRY_LOAD_BOX ".L2::cache_hint [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(target),
               "l"(&map), "r"(column), "r"(row), "r"(barrier), "l"(policy)
               : "memory");
}

// The same, to `target` and `barrier` in each block of the cluster whose bit is set in `blocks`.
FERRY_DEVICE void multicast_box(uint32_t target, const CUtensorMap& map, int32_t row,
                                int32_t column, uint32_t barrier, uint16_t blocks) {
  asm volatile(FERRY_LOAD_BOX ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(target),
               "l"(&map), "r"(column), "r"(row), "r"(barrier), "h"(blocks)
               : "memory");
}

// The same value, which the compiler must keep in a register rather than work out anew.
FERRY_DEVICE uint32_t kept(uint32_t value) { return __shfl_xor_sync(~0U, value, 0); }

FERRY_DEVICE uint4 load_vector(uint32_t address) {
  uint4 vector;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(vector.x), "=r"(vector.y), "=r"(vector.z), "=r"(vector.w)
               : "r"(address)
               : "memory");
  return vector;
}

// A store to global memory that will not soon be read. It needs no branch.
FERRY_DEVICE void stream_if(bool wanted, void* to, uint4 vector) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.cs.v4.u32 [%1], {%2, %3, %4, %5}; }" ::
          "r"(uint32_t{wanted}),
      "l"(to), "r"(vector.x), "r"(vector.y), "r"(vector.z), "r"(vector.w)
      : "memory");
}

// The warp stores four 8 x 8 matrices of 16-bit elements. Lane i names row i % 8 of matrix i / 8.
FERRY_DEVICE void store_matrices(uint32_t row, uint32_t m0, uint32_t m1, uint32_t m2, uint32_t m3) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(m0), "r"(m1), "r"(m2), "r"(m3)
               : "memory");
}

// The same, with each matrix transposed.
FERRY_DEVICE void store_transposed(uint32_t row, uint32_t m0, uint32_t m1, uint32_t m2,
                                   uint32_t m3) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(m0), "r"(m1), "r"(m2), "r"(m3)
               : "memory");
}

}  // namespace ferry::cuda::ptx
