// How a kernel gives work to a copy engine: through the kernel queue that serves a peer.
//
// Any number of threads of one device may call post() and quiet() at once, whole waves too. Each
// wait ends by the deadline; the call then records a fault and returns false, as it does after any
// earlier fault. A kernel queue is of one of two kinds:
//
// A ring (sdma/ring.hpp), into which the caller writes the engine's packets. To be quiet, it takes
// ticket t and has the engine add one to `finished`. Once that reaches t, the engine has run the
// addition of some ticket from t on, which entered the ring after all that came before the call.
//
// A FIFO in host memory, which a proxy thread serves in order. The caller takes ticket n and alone
// writes that request's slot, once `finished` has left room. Every word of a slot carries the
// parity of its lap, so the last word to arrive publishes the request and no fence is needed. The
// engine sets `finished` to the number of requests that have landed, often enough that a kernel
// never has to read host memory.
#pragma once

#include "ferry/detail/sdma/ring.hpp"
#include "ferry/detail/wait.hpp"

namespace ferry {

// `height` rows of `width` bytes, or nothing if either is 0. Then, unless `signal` is null, it is
// set to `value` once this and every earlier transfer of the kernel queue have landed.
struct Transfer {
  void* to;
  const void* from;
  uint64_t width, height;
  uint64_t to_pitch, from_pitch;
  uint32_t* signal;
  uint32_t value;
};

// The members of a Transfer, each shifted left by one to make room for the lap's parity.
struct alignas(64) Request {
  static constexpr uint32_t kSlots = 256;
  static constexpr int kWords = 8;

  // The first lap's is 1, so that zeroed slots are empty.
  FERRY_HD static constexpr uint64_t parity(uint32_t ticket) { return ~(ticket / kSlots) & 1; }

  uint64_t words[kWords];
};

// In the device's memory. The counts wrap.
struct KernelQueue {
  Request* requests;             // the FIFO's slots; null for a ring
  mutable uint32_t finished[2];  // one 64-bit word to an SDMA engine; only the low half is read
  mutable uint32_t tickets;
  sdma::Ring ring;
};

namespace queue_detail {

template <typename Ready>
FERRY_HD bool await_queue(const Watch& watch, int peer, Ready ready) {
  const Outcome outcome =
      poll_until(watch, ready, [&] { return WaitTarget::of(FaultKind::kQueueTimeout, peer); });
  if (outcome == Outcome::kTimedOut) report_fault(watch, {FaultKind::kQueueTimeout, peer});
  return outcome == Outcome::kReady;
}

// CUDA has no rings, and its kernels carry no code for them.
FERRY_HD bool is_ring([[maybe_unused]] const KernelQueue& queue) {
#if defined(__CUDA_ARCH__)
  return false;
#else
  return queue.requests == nullptr;
#endif
}

FERRY_HD bool await_finished(const Watch& watch, int peer, const KernelQueue& queue,
                             uint32_t count) {
  return await_queue(watch, peer, [&] { return has_reached(load_relaxed(queue.finished), count); });
}

// ---- A FIFO ----

// Each store crosses the host link on its own, so they are as wide as can be.
FERRY_HD void store_pair(uint64_t* to, uint64_t first, uint64_t second, uint64_t parity) {
  first = first << 1 | parity;
  second = second << 1 | parity;
#if defined(__CUDA_ARCH__)
  asm volatile("st.volatile.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(first), "l"(second) : "memory");
#else
  store_relaxed(to, first);
  store_relaxed(to + 1, second);
#endif
}

// A request whose signal is `finished` has the proxy set that to the request's ticket plus one.
FERRY_HD bool request(const Watch& watch, int peer, const KernelQueue& queue,
                      const Transfer& transfer, uint32_t& ticket) {
  Request* const slots = queue.requests;
  const uint32_t finished = load_relaxed(queue.finished);  // need not wait for the ticket
  ticket = fetch_add(&queue.tickets, 1);
  const uint32_t needed = ticket + 1 - Request::kSlots;
  if (!has_reached(finished, needed) && !await_finished(watch, peer, queue, needed)) return false;
  uint64_t* const words = slots[ticket % Request::kSlots].words;
  const uint64_t parity = Request::parity(ticket);
  store_pair(words, sdma::address_of(transfer.to), sdma::address_of(transfer.from), parity);
  store_pair(words + 2, transfer.width, transfer.height, parity);
  store_pair(words + 4, transfer.to_pitch, transfer.from_pitch, parity);
  store_pair(words + 6, sdma::address_of(transfer.signal), transfer.value, parity);
  return true;
}

// ---- A ring ----

// A host thread sleeps while it waits to publish. If others lined up behind it, every later
// transfer would cost a wake-up, so they hold back while they see a reservation open.
FERRY_HD bool may_reserve([[maybe_unused]] const sdma::Ring& ring) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  return true;
#else
  const uint64_t reserved = load_relaxed(ring.reserved);
  return load_relaxed(ring.committed) >= reserved;
#endif
}

// As sdma::submit(), with the deadline.
template <typename Write>
FERRY_HD bool enter(const Watch& watch, int peer, const KernelQueue& queue, uint32_t words,
                    Write write) {
  const sdma::Ring ring = queue.ring;  // in one go, as each read of it bypasses the caches
  sdma::Reservation claim;
  const auto reserved = [&] { return may_reserve(ring) && sdma::try_reserve(ring, words, claim); };
  if (!await_queue(watch, peer, reserved)) return false;
  sdma::pad(ring, claim);
  sdma::Writer writer(ring, claim.packets);
  write(writer);
  drain_stores();
  if (!await_queue(watch, peer, [&] { return sdma::is_next(ring, claim); })) return false;
  sdma::commit(ring, claim);
  return true;
}

// A long copy enters in short pieces, so that it needs little room and holds up no other producer.
FERRY_HD bool write_packets(const Watch& watch, int peer, const KernelQueue& queue,
                            const Transfer& transfer) {
  constexpr uint64_t kPiece = 32;
  const sdma::CopySplit split({sdma::address_of(transfer.to), sdma::address_of(transfer.from),
                               transfer.width, transfer.height, transfer.to_pitch,
                               transfer.from_pitch});
  sdma::CopySplit::Corner corner;
  uint64_t left = split.packets();
  do {
    const auto count = static_cast<uint32_t>(lesser(left, kPiece));
    left -= count;
    const bool signals = left == 0 && transfer.signal != nullptr;
    const uint32_t words = count * split.packet_words() + (signals ? sdma::kFenceWords : 0);
    const auto write = [&](sdma::Writer& writer) {
      for (uint32_t i = 0; i < count; ++i) corner = split.encode(corner, writer);
      if (signals) writer(sdma::fence(sdma::address_of(transfer.signal), transfer.value));
    };
    if (words > 0 && !enter(watch, peer, queue, words, write)) return false;
  } while (left > 0);
  return true;
}

}  // namespace queue_detail

// A kernel queue's ring has at least this size, half of which holds any piece.
inline constexpr uint64_t kLeastRingBytes = 4096;

// The caller has released the payload, and seen no fault.
FERRY_HD bool post(const Watch& watch, int peer, const KernelQueue& queue,
                   const Transfer& transfer) {
  bool posted = false;
  sdma::one_lane_at_a_time([&] {
    uint32_t ticket = 0;
    posted = queue_detail::is_ring(queue)
                 ? queue_detail::write_packets(watch, peer, queue, transfer)
                 : queue_detail::request(watch, peer, queue, transfer, ticket);
  });
  return posted;
}

// The caller has released the payload.
FERRY_HD bool post(const Watch& watch, int peer, const Transfer& transfer) {
  const KernelQueue& queue = *watch.control->kernel_queues[peer];
  return !has_failed(watch) && post(watch, peer, queue, transfer);
}

// Waits until all that was posted to the queue before this call has landed. It does not acquire.
FERRY_HD bool quiet(const Watch& watch, int peer) {
  const KernelQueue& queue = *watch.control->kernel_queues[peer];
  if (has_failed(watch)) return false;
  bool posted = false;
  uint32_t ticket = 0;
  sdma::one_lane_at_a_time([&] {
    if (queue_detail::is_ring(queue)) {
      ticket = fetch_add(&queue.tickets, 1);
      drain_stores();  // the ticket is taken before the place in the ring
      posted = queue_detail::enter(watch, peer, queue, sdma::kAtomicWords, [&](auto& writer) {
        writer(sdma::atomic_add64(sdma::address_of(queue.finished), 1));
      });
    } else {
      const Transfer mark{nullptr, nullptr, 0, 0, 0, 0, queue.finished, 0};
      posted = queue_detail::request(watch, peer, queue, mark, ticket);
    }
  });
  return posted && queue_detail::await_finished(watch, peer, queue, ticket + 1);
}

}  // namespace ferry
