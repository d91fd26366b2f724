// A whole collective in one kernel: a short program of copies, sums and barriers, which every
// workgroup runs on its own slices of the data, in step with the workgroup of the same number on
// each peer. It is a round of its own (kernel_round.hpp), and its first barrier is the handshake.
//
// Peers write only each other's slots, and read an input in the heap only between two barriers. At
// a barrier a workgroup releases its stores, writes the barrier's number to a flag at each peer,
// and acquires theirs; workgroup 0 writes its hello in place of the first number. A flag's reader
// lowers it before it leaves.
//
// The slots lie in the mailbox or in the workspace. A peer's workspace is used only after the first
// barrier, and every workspace is free again after the last. A barrier that opens or closes the
// program runs once, and the rest for each slice. A workgroup's slices take turns at its buffers,
// of which the checker has proved that there are enough.
//
// Flags carry the digest too, so between ranks that disagree no workgroup passes a barrier until
// workgroup 0 has reported it. A rank that has failed raises no more flags and moves no more data,
// so a wait that ends well has brought good data.
#pragma once

#include <concepts>

#include "kernels/common/kernel_round.hpp"
#include "kernels/common/row_norm.hpp"

namespace ferry {

struct ExchangeArgs {
  static constexpr int kThreads = 512;
  static constexpr int kMaxPhases = 8;

  // The first kMaxRanks spans are the ranks' slots, and the others parts of the caller's data.
  struct alignas(2) Operand {
    uint8_t span;
    uint8_t slot;

    FERRY_HD bool staged() const { return span < kMaxRanks; }
  };
  // A copy's operands are a pair: to, from. A sum's are its result, then its terms. So are a
  // norm's, whose result is some rows of the total.
  enum class Kind : uint8_t { kCopies, kSum, kNorms, kBarrier };
  struct Phase {
    Kind kind;
    bool aligned;  // of a sum or norms: its operands start on multiples of 16
    uint16_t first, operands;
    uint8_t span;   // gives the length of a sum, or of copies between slots
    uint8_t terms;  // of each norm
  };

  KernelRoundArgs round;
  int32_t phase_count;
  int32_t repeated_begin, repeated_end;  // the phases that run for each slice
  int32_t slots;                         // in each buffer
  int32_t buffers;                       // of each workgroup: 1 or 2
  int32_t slice_bytes;                   // a multiple of 256; with a norm, of its rows
  int64_t slices;                        // of the longest span of any rank
  int64_t odd_offset;                    // of the slots in a round of odd number
  int64_t mailbox_offset;                // from a peer's Control
  Phase phases[kMaxPhases];
  Operand operands[7 * kMaxRanks];   // write mode has three phases of copies, and a sum
  std::byte* starts[3 * kMaxRanks];  // of the spans
  int64_t bytes[2 * kMaxRanks];      // of the caller's
};

// The round's output is `normed`.
struct ExchangeNormArgs : ExchangeArgs {
  RowNorm norm;
  Footprint others[2];  // the total and the scales
};
static_assert(sizeof(ExchangeNormArgs) <= 4064, "kernel arguments are limited to 4 KiB");

namespace exchange_detail {

template <typename Args, typename BackendThread>
class Workgroup {
 public:
  FERRY_HD Workgroup(const Args& args, const Thread& thread)
      : args_(args), thread_(thread), round_(args.round, thread) {}

  FERRY_HD void run() {
    int buffer = 0, first = 0;
    int64_t slice = thread_.group;
    for (bool more = true; more; buffer ^= args_.buffers - 1) {
      offset_ = slice * args_.slice_bytes;
      slots_ = round_.number() % 2 * args_.odd_offset +
               int64_t{buffer * thread_.groups + thread_.group} * args_.slots * args_.slice_bytes;
      slice += thread_.groups;
      more = slice < args_.slices;
      const int end = more ? args_.repeated_end : args_.phase_count;
      for (int i = first; i < end; ++i) run_phase(args_.phases[i], i + 1 == args_.phase_count);
      first = args_.repeated_begin;
    }
    round_.for_peers([&](int peer) { store_relaxed(flag(args_.round.own, peer), uint64_t{0}); });
    round_.leave();
    round_.spoil_if_failed(args_.round.output);
    if constexpr (kNormalises) {
      FERRY_ROLLED
      for (const Footprint& other : args_.others) round_.spoil_if_failed(other);
    }
  }

 private:
  using Phase = ExchangeArgs::Phase;
  using Operand = ExchangeArgs::Operand;
  static constexpr bool kNormalises = std::is_same_v<Args, ExchangeNormArgs>;

  FERRY_HD void run_phase(const Phase& phase, bool last) {
    if (phase.kind == ExchangeArgs::Kind::kBarrier) {
      barrier();
    } else if (phase.kind == ExchangeArgs::Kind::kCopies) {
      if (!round_.failed()) copy(phase);
    } else if (kNormalises && phase.kind == ExchangeArgs::Kind::kNorms) {
      if (!round_.failed()) normalise(phase);
    } else {
      if (!round_.failed()) sum(phase);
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
    constexpr int kWave = KernelRound::kWave;
    const int copies = phase.operands / 2;
    const int waves = greater(thread_.lanes / kWave, 1);
    const int lanes = lesser(greater(waves / copies, 1) * kWave, thread_.lanes);
    const int teams = thread_.lanes / lanes, team = thread_.lane / lanes;
    for (int i = team; i < copies && team < teams; i += teams) {
      const Operand to = args_.operands[phase.first + 2 * i];
      const Operand from = args_.operands[phase.first + 2 * i + 1];
      const int source = from.staged() ? phase.span : from.span;
      const int64_t bytes = bytes_of(to.staged() ? source : to.span);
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
    const auto dtype = static_cast<ferry_dtype>(args_.round.call.dtype);
    const int64_t bytes = bytes_of(phase.span);
    if (bytes <= 0) return;
    const BackendThread alone{{thread_.lane, thread_.lanes, 0, 1}};
    alone.sum_rows(
        {dtype, phase.operands - 1}, 1, dtype == FERRY_F32 ? bytes / 4 : bytes / 2, phase.aligned,
        [&](int64_t) { return address(args_.operands[phase.first]); },
        [&](int term, int64_t) { return address(args_.operands[phase.first + 1 + term]); });
  }

  // It follows a barrier, so the threads agree on whether to call it.
  FERRY_HD void normalise(const Phase& phase) const {
    if constexpr (kNormalises) {
      const RowNorm& norm = args_.norm;
      const RowSum operation{norm.dtype, phase.terms};
      FERRY_ROLLED
      for (int first = 0; first < phase.operands; first += 1 + phase.terms) {
        const Operand* operands = args_.operands + phase.first + first;
        int64_t row = (address(operands[0]) - norm.total) / norm.row_bytes();
        for (int64_t at = 0; at < bytes_of(operands[0].span); at += norm.row_bytes()) {
          sum_and_norm(operation, norm, row++, phase.aligned, thread_,
                       [&](int term) { return address(operands[1 + term]) + at; });
        }
      }
    }
  }

  FERRY_HD uint64_t* flag(Mailbox* mailbox, int writer) const {
    return &mailbox->flags[round_.number() % 2][thread_.group][writer];
  }

  FERRY_HD Mailbox* mailbox_of(int peer) const {
    auto* memory = reinterpret_cast<std::byte*>(args_.round.watch.control->peers[peer]);
    return reinterpret_cast<Mailbox*>(memory + args_.mailbox_offset);
  }

  FERRY_HD void barrier() {
    const bool first = ++barriers_ == 1;
    const bool greets = first && thread_.group == 0;
    finish_stores();
    sync_workgroup();
    if (first) round_.enter();
    round_.for_peers([&](int peer) {
      if (greets) return round_.say_hello(peer);
      uint64_t* word = flag(mailbox_of(peer), args_.round.watch.rank);
      // A workgroup knows how its own waits have ended, but not what another has found.
      round_.note_fault(!first && thread_.groups > 1 && has_failed(args_.round.watch));
      if (round_.failed()) return;
      fence_release();
      store_relaxed(word, round_.greeting() << 32 | barriers_);
    });
    round_.for_peers([&](int peer) {
      // A peer that has given up may have left all that this rank waits for.
      round_.note_fault(first && round_detail::is_stand_in_spoiled(args_.round.watch));
      // Only a hello has the mark.
      if (greets || (first && args_.round.mark.used() != 0)) round_.hear_hello(peer);
      if (!greets) await_flag(peer);
      fence_acquire();
      finish_acquire();
    });
    round_.share_faults();
  }

  FERRY_HD void await_flag(int peer) {
    const uint64_t* word = flag(args_.round.own, peer);
    uint32_t seen = 0;
    const auto ready = [&] {
      const uint64_t found = load_relaxed(word);
      seen = static_cast<uint32_t>(found);
      return found - seen == round_.greeting() << 32 && has_reached(seen, barriers_);
    };
    if (round_.spin_briefly(ready)) return;
    const FaultKind kind = barriers_ == 1 ? FaultKind::kHandshakeTimeout : FaultKind::kRoundTimeout;
    const int index = done_signal(peer);  // a barrier has no chunk
    const auto want = [&] { return WaitTarget::of(kind, peer, index); };
    const Outcome outcome = poll_until(args_.round.watch, ready, want);
    round_.note_fault(outcome != Outcome::kReady);
    if (outcome != Outcome::kTimedOut) return;
    report_fault(args_.round.watch, {kind, peer, index, 0, barriers_, seen, args_.round.call});
  }

  const Args& args_;
  Thread thread_;
  KernelRound round_;
  uint32_t barriers_ = 0;
  int64_t offset_ = 0;  // of this slice in each span
  int64_t slots_ = 0;   // of its slots on each rank
};

}  // namespace exchange_detail

template <std::derived_from<ExchangeArgs> Args, typename BackendThread>
FERRY_HD void run_task(const Args& args, const BackendThread& thread) {
  exchange_detail::Workgroup<Args, BackendThread>(args, thread).run();
}

}  // namespace ferry
