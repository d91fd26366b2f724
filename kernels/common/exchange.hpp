// A whole collective in one kernel: a short program of copies, a sum and barriers, which every
// workgroup runs on its own slices of the data, in step with the workgroup of the same number on
// each peer. It is a round of its own (round.hpp), and its first barrier is the handshake.
//
// Peers write only each other's mailboxes, and read an input in the heap only between two barriers.
// At a barrier a workgroup releases its stores, writes the barrier's number to a flag at each peer,
// and acquires theirs; workgroup 0 writes its hello in place of the first number. A flag's reader
// lowers it before it leaves.
//
// Nothing guards a mailbox before the first barrier or after the last, because rounds alternate
// between its halves. A rank in round r has heard every hello of round r - 1, whatever call that
// was, so every peer has finished round r - 2. Likewise a workgroup's slices alternate between two
// buffers in the half, and there is a barrier between the two uses of one.
//
// Ranks that disagree read and write the wrong bytes, but write only mailboxes and their own
// buffers. Flags carry the digest too, so no workgroup passes a barrier until workgroup 0 has
// reported it. One that has met a fault spoils the whole output after its own last store. A rank
// that has failed raises no more flags, so a wait that ends well has brought good data.
#pragma once

#include "kernels/common/mailbox.hpp"
#include "kernels/common/round.hpp"
#include "kernels/common/row_sum.hpp"

namespace ferry {

struct ExchangeArgs {
  static constexpr int kThreads = 512;
  static constexpr int kMaxPhases = 6;

  // The first kMaxRanks spans are the ranks' mailboxes, and the others parts of the caller's data.
  struct alignas(2) Operand {
    uint8_t span;
    uint8_t slot;  // of a mailbox

    FERRY_HD bool staged() const { return span < kMaxRanks; }
  };
  // A copy's operands are a pair: to, from. A sum's are its result, then its terms.
  enum class Kind : uint8_t { kCopies, kSum, kBarrier };
  struct Phase {
    Kind kind;
    bool aligned;  // of a sum: its spans start on multiples of 16
    uint16_t first, operands;
    uint8_t span;  // of a sum: one that gives its length
  };

  Watch watch;
  Call call;
  int32_t ranks;  // that meet
  int32_t phase_count;
  int32_t slots;        // in each buffer
  int32_t slice_bytes;  // a multiple of 256
  int64_t slices;       // of the longest span of any rank
  Mailbox* own;
  Mark mark;
  Phase phases[kMaxPhases];
  Operand operands[7 * kMaxRanks];   // write mode has three phases of copies, and a sum
  std::byte* starts[3 * kMaxRanks];  // of the spans
  int64_t bytes[2 * kMaxRanks];      // of the caller's
  Footprint output;
};
static_assert(sizeof(ExchangeArgs) <= 4064, "kernel arguments are limited to 4 KiB");

namespace exchange_detail {

inline constexpr int kWave = 64;

// The start of a wait, without the clock that a GPU is slow to read, or the naps of a host thread.
template <typename Ready>
FERRY_HD bool spin_briefly([[maybe_unused]] const Watch& watch, Ready ready) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  constexpr int kPolls = 32;
#pragma unroll 1
  for (int poll = 0; poll < kPolls; ++poll) {
    if (ready()) return true;
  }
#else
  for (const uint64_t start = now_ticks();
       now_ticks() - start < watch.check_ticks && !has_failed(watch); relax(0)) {
    if (ready()) return true;
  }
#endif
  return false;
}

template <typename BackendThread>
class Workgroup {
 public:
  FERRY_HD Workgroup(const ExchangeArgs& args, const Thread& thread)
      : args_(args),
        thread_(thread),
        round_(load_relaxed(&args.watch.control->round) + 1),
        skips_(thread.lane < args.ranks ? load_relaxed(&args.watch.control->skips) : 0),
        healthy_(!is_spoiled(args.watch)) {}

  FERRY_HD void run() {
    if (thread_.group == 0 && thread_.lane == 0 && healthy_) args_.watch.control->call = args_.call;
    int buffer = 0;
    int64_t slice = thread_.group;
    do {
      offset_ = slice * args_.slice_bytes;
      slots_ = int64_t{offsetof(Mailbox, staging)} + round_ % 2 * Mailbox::kHalfBytes +
               int64_t{buffer * thread_.groups + thread_.group} * args_.slots * args_.slice_bytes;
      for (int i = 0; i < args_.phase_count; ++i)
        run_phase(args_.phases[i], i + 1 == args_.phase_count);
      buffer ^= 1;
      slice += thread_.groups;
    } while (slice < args_.slices);
    leave();
    if (!spoiled_) return;
    finish_stores();
    sync_workgroup();
    spoil(args_.output, thread_.lane, thread_.lanes);
  }

 private:
  using Phase = ExchangeArgs::Phase;
  using Operand = ExchangeArgs::Operand;

  FERRY_HD void run_phase(const Phase& phase, bool last) {
    if (phase.kind == ExchangeArgs::Kind::kCopies) {
      copy(phase);
    } else if (phase.kind == ExchangeArgs::Kind::kBarrier) {
      barrier();
    } else {
      sum(phase);
      if (!last) sync_workgroup();
    }
  }

  FERRY_HD std::byte* address(Operand operand) const {
    const int64_t slot = slots_ + operand.slot * int64_t{args_.slice_bytes};
    return args_.starts[operand.span] + (operand.staged() ? slot : offset_);
  }

  FERRY_HD int64_t bytes_of(int span) const {
    return lesser<int64_t>(args_.bytes[span - kMaxRanks] - offset_, args_.slice_bytes);
  }

  // Teams of whole waves take a copy each, so that all links are busy at once.
  FERRY_HD void copy(const Phase& phase) const {
    const int copies = phase.operands / 2;
    const int waves = greater(thread_.lanes / kWave, 1);
    const int lanes = lesser(greater(waves / copies, 1) * kWave, thread_.lanes);
    const int teams = thread_.lanes / lanes, team = thread_.lane / lanes;
    for (int i = team; i < copies && team < teams; i += teams) {
      const Operand to = args_.operands[phase.first + 2 * i];
      const Operand from = args_.operands[phase.first + 2 * i + 1];
      const int64_t bytes = bytes_of(to.staged() ? from.span : to.span);
      if (bytes <= 0) continue;
      const auto width = static_cast<uint64_t>(bytes);
      if constexpr (BackendThread::kPairsCopies) {
        const Operand* next = args_.operands + phase.first + 2 * i + 2;
        if (to.staged() && i + 1 < copies && next[1].span == from.span &&
            next[1].slot == from.slot) {
          BackendThread::copy_twice(address(to), address(next[0]), address(from), width);
          ++i;
          continue;
        }
      }
      copy_share({address(to), address(from), width, 1, width, width},
                 {thread_.lane % lanes, lanes, 0, 1});
    }
  }

  FERRY_HD void sum(const Phase& phase) const {
    const auto dtype = static_cast<ferry_dtype>(args_.call.dtype);
    const int64_t bytes = bytes_of(phase.span);
    if (bytes <= 0) return;
    const BackendThread alone{{thread_.lane, thread_.lanes, 0, 1}};
    alone.sum_rows(
        {dtype, phase.operands - 1}, 1, dtype == FERRY_F32 ? bytes / 4 : bytes / 2, phase.aligned,
        [&](int64_t) { return address(args_.operands[phase.first]); },
        [&](int term, int64_t) { return address(args_.operands[phase.first + 1 + term]); });
  }

  FERRY_HD uint64_t* flag(Mailbox* mailbox, int writer) const {
    return &mailbox->words.flags[round_ % 2][thread_.group][writer];
  }

  template <typename Visit>
  FERRY_HD void for_peers(Visit visit) const {
#if defined(__CUDA_ARCH__)
#pragma unroll 1
#endif
    for (int peer = thread_.lane; peer < args_.ranks; peer += thread_.lanes) {
      if (peer != args_.watch.rank) visit(peer);
    }
  }

  FERRY_HD void barrier() {
    const bool first = ++barriers_ == 1;
    const bool greets = first && thread_.group == 0;
    finish_stores();
    sync_workgroup();
    if (first && does_atomics()) enter();
    for_peers([&](int peer) {
      if (greets) {
        if (healthy_) round_detail::say_hello(args_.watch, hello(), peer);
      } else if (first ? healthy_ : is_still_healthy()) {
        fence_release();
        store_relaxed(flag(reinterpret_cast<Mailbox*>(args_.starts[peer]), args_.watch.rank),
                      hello().greeting() << 32 | barriers_);
      } else {
        spoiled_ = true;
      }
    });
    for_peers([&](int peer) {
      // Only a hello has the mark.
      if (greets || (first && args_.mark.used() != 0)) hear_hello(peer);
      if (!greets) await_flag(peer);
      fence_acquire();
      finish_acquire();
    });
    spoiled_ = any_in_workgroup(spoiled_ || !healthy_);
  }

  // A workgroup knows how its own waits have ended, but not what another has found.
  FERRY_HD bool is_still_healthy() const {
    return !spoiled_ && (thread_.groups == 1 || !has_failed(args_.watch));
  }

  FERRY_HD round_detail::Hello hello() const {
    return {round_, skips_, args_.mark.used(), args_.call};
  }

  FERRY_HD void hear_hello(int peer) {
    const uint64_t* slot = &args_.watch.control->hello[peer][round_ % 2];
    const auto ready = [&] { return load_relaxed(slot) == hello().greeting(); };
    if (spin_briefly(args_.watch, ready) && hello().mark == 0) return;
    round_detail::await_hello(args_.watch, hello(), peer);
    spoiled_ |= is_spoiled(args_.watch);
  }

  FERRY_HD void await_flag(int peer) {
    const uint64_t* word = flag(args_.own, peer);
    uint32_t seen = 0;
    const auto ready = [&] {
      const uint64_t found = load_relaxed(word);
      seen = static_cast<uint32_t>(found);
      return found - seen == hello().greeting() << 32 && has_reached(seen, barriers_);
    };
    if (spin_briefly(args_.watch, ready)) return;
    const FaultKind kind = barriers_ == 1 ? FaultKind::kHandshakeTimeout : FaultKind::kRoundTimeout;
    const int index = done_signal(peer);  // a barrier has no chunk
    const auto want = [&] { return WaitTarget::of(kind, peer, index); };
    const Outcome outcome = poll_until(args_.watch, ready, want);
    spoiled_ |= outcome != Outcome::kReady;
    if (outcome != Outcome::kTimedOut) return;
    report_fault(args_.watch, {kind, peer, index, 0, barriers_, seen, args_.call});
  }

  // The last lane does the round's atomics, while the first ones wait for the peers.
  FERRY_HD bool does_atomics() const { return thread_.lane == thread_.lanes - 1; }

  FERRY_HD bool is_last_to_count(uint32_t* counter) const {
    if (thread_.groups == 1) return true;
    if (fetch_add(counter, 1) + 1 != static_cast<uint32_t>(thread_.groups)) return false;
    store_relaxed(counter, 0U);
    return true;
  }

  // The round advances once every workgroup has read it.
  FERRY_HD void enter() {
    Control& control = *args_.watch.control;
    bool overlaps = thread_.group == 0 && compare_and_swap(&control.busy, 0U, 1U) != 0;
    if (is_last_to_count(&args_.own->words.entered) && healthy_) {
      overlaps |= compare_and_swap(&control.round, round_ - 1, round_) != round_ - 1;
    }
    if (overlaps) {
      report_fault(args_.watch, {FaultKind::kOverlap, args_.watch.rank, 0, 0, 0, 0, args_.call});
    }
    spoiled_ |= overlaps;
  }

  FERRY_HD void leave() const {
    for_peers([&](int peer) { store_relaxed(flag(args_.own, peer), uint64_t{0}); });
    if (does_atomics() && is_last_to_count(&args_.own->words.left)) {
      store_relaxed(&args_.watch.control->busy, 0U);
    }
  }

  const ExchangeArgs& args_;
  Thread thread_;
  uint32_t round_, skips_;
  bool healthy_;          // at the start. A rank that has failed tells its peers nothing more
  bool spoiled_ = false;  // a thread has met a fault; after a barrier they all agree
  uint32_t barriers_ = 0;
  int64_t offset_ = 0;  // of this slice in each span
  int64_t slots_ = 0;   // of its slots in each mailbox
};

}  // namespace exchange_detail

template <typename BackendThread>
FERRY_HD void run_task(const ExchangeArgs& args, const BackendThread& thread) {
  exchange_detail::Workgroup<BackendThread>(args, thread).run();
}

}  // namespace ferry
