// The suite's kernels, for host, CUDA and HIP. Every thread of a launch calls run().
#pragma once

#include "kernels/common/thread.hpp"
#include "tests/conformance/harness/kernels.hpp"

namespace ferry::conformance {

// Each of these is inlined whole, and ptxas takes minutes over a function that holds many of them.
namespace apart {
#if defined(__CUDA_ARCH__)
#define FERRY_APART __noinline__ FERRY_HD
#else
#define FERRY_APART FERRY_HD
#endif
template <typename... Rest>
FERRY_APART bool put(const device::Handle& handle, int peer, uint64_t offset, const void* from,
                     Rest... rest) {
  return device::put(handle, peer, offset, from, rest...);
}
template <typename... Rest>
FERRY_APART bool get(const device::Handle& handle, int peer, uint64_t offset, void* to,
                     Rest... rest) {
  return device::get(handle, peer, offset, to, rest...);
}
FERRY_APART bool quiet(const device::Handle& handle, int peer) {
  return device::quiet(handle, peer);
}
FERRY_APART bool wait(const device::Handle& handle, device::Signal signal, int sender) {
  return device::wait(handle, signal, sender);
}
}  // namespace apart

// Calls `visit` with the zeroed arguments of each kernel.
template <typename Visit>
void for_each_kernel(Visit visit) {
  visit(Script{});
  visit(Swarm{});
  visit(Multiply{});
}

FERRY_HD void fill_or_check(const Script& script, const Op& op, const Thread& thread) {
  const auto [width, height, pitch, unused] = op.shape;
  auto* bytes = op.local != nullptr
                    ? reinterpret_cast<uint8_t*>(op.local)
                    : device::peer_pointer<uint8_t>(script.handle, op.peer, op.offset,
                                                    (height - 1) * pitch + width);
  if (bytes == nullptr) return;
  const uint32_t round = load_relaxed(&script.tally->round);
  const uint32_t total = width * height, row = width;
  // From the end, which is the likeliest to be late.
  for (uint32_t i = thread.group * thread.lanes + thread.lane; i < total;
       i += thread.groups * thread.lanes) {
    const uint32_t index = total - 1 - i;
    uint8_t& byte = bytes[index / row * pitch + index % row];
    const uint8_t expected = pattern(round, op.value, index);
    if (op.code == Op::kFill) {
      byte = expected;
    } else if (byte != expected) {
      fetch_add(&script.tally->wrong, 1);
    }
  }
}

FERRY_HD int32_t call(const Script& script, const Op& op) {
  const device::Handle& handle = script.handle;
  const device::Signal signal{op.index, op.value};
  const bool flat = op.shape.to_pitch == 0;
  const uint64_t bytes = op.shape.width;
  switch (op.code) {
    case Op::kPut:
      if (flat) return apart::put(handle, op.peer, op.offset, op.local, bytes);
      return op.signals ? apart::put(handle, op.peer, op.offset, op.local, op.shape, signal)
                        : apart::put(handle, op.peer, op.offset, op.local, op.shape);
    case Op::kGet:
      if (flat) return apart::get(handle, op.peer, op.offset, op.local, bytes, signal);
      return op.signals ? apart::get(handle, op.peer, op.offset, op.local, op.shape, signal)
                        : apart::get(handle, op.peer, op.offset, op.local, op.shape);
    case Op::kSignal:
      return device::signal(handle, op.peer, signal);
    case Op::kTrigger:
      return device::trigger(handle, op.index);
    case Op::kNextRound:
      return fetch_add(&script.tally->round, 1);
    case Op::kQuiet:
      return apart::quiet(handle, op.peer);
    case Op::kWait:
      return apart::wait(handle, signal, op.peer);
    case Op::kTest:
      return device::test(handle, signal);
    case Op::kFailed:
      return device::failed(handle);
    case Op::kWaitArrival:
      return device::wait_arrival(handle, op.index);
    case Op::kTestArrival:
      return device::test_arrival(handle, op.index);
    case Op::kChunkCount:
      return device::chunk_count(handle);
    case Op::kRowsOfChunk:
      return device::rows_of_chunk(handle, op.index).end;
    case Op::kChunkOfRow:
      return device::chunk_of_row(handle, op.index);
    default:
      return device::wait_rows(handle, {op.index, op.value});
  }
}

FERRY_HD void run(const Script& script, const Thread& thread) {
  for (int i = 0; i < script.count; ++i) {
    const Op& op = script.ops[i];
    if (op.code <= Op::kCheck) {
      fill_or_check(script, op, thread);
      continue;
    }
    device::after_tma_stores();
    const bool acts = op.code <= Op::kNextRound
                          ? device::is_last(&script.tally->counters[i], thread.groups)
                          : device::is_leader();
    if (acts) store_relaxed(&script.tally->results[i], call(script, op));
    device::barrier();
  }
}

FERRY_HD void run(const Swarm& swarm, const Thread& thread) {
  if (swarm.items == 0) return;
  const device::Handle& handle = swarm.handle;
  const int next = (handle.rank + 1) % handle.ranks;
  const int previous = (handle.rank + handle.ranks - 1) % handle.ranks;
  const int first = thread.group * thread.lanes + thread.lane, step = thread.groups * thread.lanes;
  const auto expect = [&](bool condition) {
    if (!condition) fetch_add(&swarm.tally->wrong, 1);
  };
  const auto holds = [&](const uint8_t* slots, int item, int rank) {
    const int at = item * Swarm::kSlot;
    bool same = true;
    for (int i = at; i < at + Swarm::bytes(item); ++i) {
      same &= slots[i] == pattern(swarm.round, rank, i);
    }
    return same;
  };

  for (int item = first; item < swarm.items; item += step) {
    const int at = item * Swarm::kSlot, bytes = Swarm::bytes(item);
    for (int i = at; i < at + bytes; ++i) swarm.source[i] = pattern(swarm.round, handle.rank, i);
    const device::Signal signal{item, swarm.round};
    expect(item % 3 != 0 ? apart::put(handle, next, at, swarm.source + at, bytes, signal)
                         : apart::put(handle, next, at, swarm.source + at, bytes) &&
                               device::signal(handle, next, signal));
  }
  const auto* own = device::peer_pointer<uint8_t>(handle, handle.rank, 0, handle.block_bytes);
  for (int item = first; item < swarm.items; item += step) {
    const int at = item * Swarm::kSlot;
    expect(apart::wait(handle, {item, swarm.round}, previous) && holds(own, item, previous));
    expect(apart::quiet(handle, next) &&
           apart::get(handle, next, at, swarm.returned + at, Swarm::bytes(item)) &&
           apart::quiet(handle, next) && holds(swarm.returned, item, handle.rank));
  }
}

FERRY_HD void wait_for_tile(const Multiply& args, int begin, int end) {
  const device::Handle& handle = args.handle;
  if (args.waiting == Multiply::kByTile) {
    device::wait_rows(handle, {begin, begin + Multiply::kTileRows});
  }
  for (int row = begin; row < end && args.waiting == Multiply::kByRow; ++row) {
    const int chunk = device::chunk_of_row(handle, row);
    if (chunk != device::kNoChunk && !device::test_arrival(handle, chunk)) {
      device::wait_arrival(handle, chunk);
    }
  }
  const int chunks = args.waiting == Multiply::kByChunk ? device::chunk_count(handle) : 0;
  for (int chunk = 0; chunk < chunks; ++chunk) {
    const device::Rows rows = device::rows_of_chunk(handle, chunk);
    if (rows.begin < end && begin < rows.end) device::wait_arrival(handle, chunk);
  }
}

FERRY_HD void run(const Multiply& args, const Thread& thread) {
  for (int begin = thread.group * Multiply::kTileRows; begin < args.m;
       begin += thread.groups * Multiply::kTileRows) {
    const int end = lesser(begin + Multiply::kTileRows, args.m);
    if (device::is_leader()) wait_for_tile(args, begin, end);
    device::barrier();
    device::before_tma_loads();
    for (int i = begin * args.n + thread.lane; i < end * args.n; i += thread.lanes) {
      const float *a = args.a + i / args.n * args.k, *b = args.b + i % args.n * args.k;
      float sum = 0;
      for (int x = 0; x < args.k; ++x) sum += a[x] * b[x];
      args.c[i] = sum;
    }
  }
}

}  // namespace ferry::conformance
