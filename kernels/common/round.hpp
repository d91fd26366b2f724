// The round protocol that frames every collective call. One workgroup runs it, on the caller's
// stream, before and after the call's copies and GEMM.
//
//   enter   take Control::busy, so that two calls of one world never run at once
//   occupy  lower own gates, and the other signals unless vacant; take the vacancy back from peers
//   meet    advance the round; say hello to every peer; await and compare every peer's hello
//   issue   give lists of moves to the kernel queues
//   quiet   wait until the kernel queues have finished
//   tell    raise a signal at some peers, which publishes all that the stream has done so far
//   close   await signals addressed to this rank
//   skip    count a call that the rank gives up; later hellos carry the count
//   vacate  lower the signals that peers raise, and tell the peers so (handshake.hpp)
//   leave   give Control::busy back
//
// Queues start only after `meet`, so no engine touches a rank that has not offered itself. In an
// *early* round a peer's vacancy is enough for `meet`, as the rank touches only its workspace and
// signals. The hellos are then compared before `leave`. Ranks that disagree may have filled each
// other's workspaces with nonsense by then, but every rank finds the mismatch.
//
// After `close` nothing is in flight towards the rank, so its signals can be lowered. It vacates
// only if it has finished with them and with its workspace; if not, its next hello does as well.
// The round number lives in device memory and signals take a constant, so graphs replay.
//
// After a fault each step poisons the fault page and then raises every signal, which releases this
// rank's engines. `meet` and `leave` first spoil the call's outputs (spoil.hpp).
#pragma once

#include "kernels/common/early_launch.hpp"
#include "kernels/common/handshake.hpp"
#include "kernels/common/move.hpp"
#include "kernels/common/spoil.hpp"
#include "kernels/common/trace.hpp"

namespace ferry {

// One launch runs any of them, in this order.
inline constexpr uint32_t kEnter = 1, kOccupy = 2, kMeet = 4, kIssue = 8, kQuiet = 16, kTell = 32,
                          kClose = 64, kSkip = 128, kVacate = 256, kLeave = 512;
inline constexpr uint8_t kNobody = 0xFF;

// Tells equal calls of several graphs apart. Ranks that both give a mark must give the same.
struct Mark {
  uint32_t number;  // 0 for none

  // CUDA runs graphs in order, and its kernels carry no code for marks.
  FERRY_HD uint32_t used() const {
#if defined(__CUDA_ARCH__)
    return 0;
#else
    return number;
#endif
  }
};

struct RoundArgs {
  static constexpr int kThreads = 64;  // one AMD wave, so that one lane's fence covers all

  Watch watch;
  uint32_t steps;
  int32_t ranks;
  Call call;
  uint8_t senders[kRoundSignals];        // who raises each signal of the round, else kNobody
  uint64_t awaited[kRoundSignals / 64];  // a bit for each signal that `close` awaits
  Movers issued;                         // for `issue`
  uint64_t told;                         // a bit for each rank at which `tell` raises a signal
  int32_t told_signal;
  uint64_t quieted;  // a bit for each peer whose kernel queue `quiet` awaits
  uint64_t remote;   // a bit for each rank of another node, whose hello comes to its stand-in
  TraceLog* log;     // optional; `leave` publishes its length
  Mark mark;
  bool early;
  // The kernel before this one is the round's GEMM, and this only waits and leaves. It may wait
  // while that ends.
  bool follows_gemm;
  Outputs outputs;
};

static_assert((kRoundSignals | offsetof(RoundArgs, senders) | offsetof(Control, senders)) % 8 == 0);

// The same steps, with a piece of a table for later kernels written to device memory after `enter`.
// A captured graph thus brings its own tables.
struct PostingRoundArgs {
  static constexpr int kThreads = RoundArgs::kThreads;
  static constexpr int kCapacity = 416;

  RoundArgs round;
  uint64_t* to;
  int32_t count;
  uint64_t words[kCapacity];
};
static_assert(sizeof(PostingRoundArgs) <= 4064, "kernel arguments are limited to 4 KiB");

namespace round_detail {

FERRY_HD void set_signals(const Watch& watch, int first, int end, uint32_t value, int lane,
                          int lanes) {
  for (int i = first + lane; i < end; i += lanes) store_relaxed(&watch.control->signals[i], value);
  if (!has_stand_in(watch)) return;
  for (int i = first + lane; i < end; i += lanes) store_relaxed(&inbox_of(watch).signals[i], value);
}

// A peer that disagrees reads it.
FERRY_HD void set_call(const Watch& watch, const Call& call) {
  watch.control->call = call;
  if (has_stand_in(watch)) inbox_of(watch).call = call;
}

// Without peer access, that is where a failed peer says so. Looking takes microseconds.
FERRY_HD bool is_stand_in_spoiled(const Watch& watch) {
  return has_stand_in(watch) && load_relaxed(&inbox_of(watch).spoiled) != 0;
}

// A stand-in has the latest round that its rank has left.
FERRY_HD void give_back(const Watch& watch) {
  if (has_stand_in(watch))
    store_relaxed(&inbox_of(watch).round, load_relaxed(&watch.control->round));
  store_relaxed(&watch.control->busy, 0U);
}

// Calls visit(peer) on some lane for each peer, and on the same lane each time.
template <typename Visit>
FERRY_HD void for_each_peer(const RoundArgs& args, int lane, int lanes, Visit visit) {
  for (int peer = lane; peer < args.ranks; peer += lanes) {
    if (peer != args.watch.rank) visit(peer);
  }
}

// A round occupies as it meets, so that the loads of both share one trip to memory.
FERRY_HD void occupy_and_meet(const RoundArgs& args, int lane, int lanes) {
  Control& control = *args.watch.control;
  const bool occupies = (args.steps & kOccupy) != 0;
  const Hello hello{load_relaxed(&control.round) + 1, load_relaxed(&control.skips),
                    args.mark.used(), args.call};
  const bool vacant = load_relaxed(&control.vacant) != 0;
  const bool healthy = !is_spoiled(args.watch);
  if (healthy) {
    // Peers may have raised a vacant rank's signals already.
    if (occupies)
      set_signals(args.watch, vacant ? gate_signal(0) : 0, kRoundSignals, 0, lane, lanes);
    if (lane == 0) set_call(args.watch, args.call);
  } else {
    give_up(args.watch);
  }
  for (int i = lane; i < kMaxOutputChunks; i += lanes) store_relaxed(&control.stored[i], 0U);
  sync_workgroup();
  if (!healthy) return;
  if (occupies && vacant) {
    if (lane == 0) store_relaxed(&control.vacant, 0U);
    for_each_peer(args, lane, lanes, [&](int peer) { tell_vacancy(args.watch, peer, false); });
  }
  if (lane == 0) {
    store_relaxed(&control.round, hello.round);
    store_relaxed(&control.traced, 0U);
    store_relaxed(&control.greeting, hello.greeting());
    store_relaxed(&control.unheard_ranks, args.early ? args.ranks : 0);
  }
  for_each_peer(args, lane, lanes, [&](int peer) { say_hello(args.watch, hello, peer); });
  // No peer reads these, so they are written while the hellos travel.
  for (int i = 8 * lane; i < kRoundSignals; i += 8 * lanes) {
    __builtin_memcpy(__builtin_assume_aligned(&control.senders[i], 8),
                     __builtin_assume_aligned(&args.senders[i], 8), 8);
  }
  for_each_peer(args, lane, lanes, [&](int peer) {
    await_hello(args.watch, hello, peer, (args.remote >> peer & 1) != 0, args.early);
  });
}

// The rest of an early round's handshake.
FERRY_HD void hear_hellos(const RoundArgs& args, int lane, int lanes) {
  const Control& control = *args.watch.control;
  const Hello hello{load_relaxed(&control.round), load_relaxed(&control.skips), args.mark.used(),
                    args.call};
  if (is_spoiled(args.watch)) return;
  for_each_peer(args, lane, lanes, [&](int peer) { await_hello(args.watch, hello, peer); });
}

// Returns whether this lane's signals have all come.
FERRY_HD bool await_signals(const RoundArgs& args, int lane, int lanes) {
  for (int i = lane; i < kRoundSignals; i += lanes) {
    if ((args.awaited[i / 64] >> i % 64 & 1) == 0) continue;
    const bool direct = args.call.operation == Operation::kTriggered && i < gate_signal(0);
    if (!(direct ? await_round_signal(args.watch, arrivals_of(args.watch, Operation::kTriggered), i)
                 : await_arrival(args.watch, i))) {
      return false;
    }
  }
  fence_acquire();
  return true;
}

// Gates stay up, as a queue may not have passed them yet.
FERRY_HD void vacate(const RoundArgs& args, int lane, int lanes) {
  Control& control = *args.watch.control;
  set_signals(args.watch, 0, gate_signal(0), 0, lane, lanes);
  if (lane == 0) store_relaxed(&control.vacant, 1U);
  sync_workgroup();
  for_each_peer(args, lane, lanes, [&](int peer) {
    fence_release();
    tell_vacancy(args.watch, peer, true);
  });
}

// Calls visit(rank) on some lane for each rank whose bit is set.
template <typename Visit>
FERRY_HD void for_ranks(uint64_t ranks, const Thread& thread, Visit visit) {
  for (int rank = thread.lane; rank < kMaxRanks; rank += thread.lanes) {
    if ((ranks >> rank & 1) != 0) visit(rank);
  }
}

FERRY_HD void enter(const RoundArgs& args, int lane) {
  if (lane == 0 && compare_and_swap(&args.watch.control->busy, 0U, 1U) != 0) {
    report_fault(args.watch, {FaultKind::kOverlap, args.watch.rank, 0, 0, 0, 0, args.call});
  }
  sync_workgroup();
}

FERRY_HD void end_after_fault(const RoundArgs& args, int lane, int lanes) {
  give_up(args.watch);
  if ((args.steps & (kMeet | kLeave)) != 0) {
    args.outputs.for_each([&](const Footprint& output) { spoil(output, lane, lanes); });
  }
  fence_release();
  sync_workgroup();
  set_signals(args.watch, 0, kRoundSignals, kRaised, lane, lanes);
}

FERRY_HD void after_entering(const RoundArgs& args, const Thread& thread) {
  const Watch& watch = args.watch;
  Control& control = *watch.control;
  const int lane = thread.lane, lanes = thread.lanes;
  if ((args.steps & kMeet) != 0) {
    occupy_and_meet(args, lane, lanes);
    sync_workgroup();
  }
  if ((args.steps & kIssue) != 0) {
    for (int list = lane; list < args.issued.lists; list += lanes) issue(watch, args.issued, list);
    sync_workgroup();
  }
  if ((args.steps & kQuiet) != 0) {
    for_ranks(args.quieted, thread, [&](int peer) {
      // A kernel queue says nothing after a fault. The host's back end stops its engines instead.
      if (!quiet(watch, peer) && lanes > 1) linger(watch, kForKernelQueue, [] { return false; });
    });
    fence_acquire();
    sync_workgroup();
  }
  if ((args.steps & kTell) != 0) {
    for_ranks(args.told, thread,
              [&](int rank) { raise_signal(&control.peers[rank]->signals[args.told_signal]); });
    sync_workgroup();
  }
  const bool cut_short = (args.steps & kClose) != 0 && !await_signals(args, lane, lanes);
  if (args.early && ((args.steps & kLeave) != 0 || any_in_workgroup(cut_short))) {
    hear_hellos(args, lane, lanes);
  }
  if (args.follows_gemm) await_previous_kernel();
  sync_workgroup();
  if ((args.steps & kSkip) != 0 && lane == 0) fetch_add(&control.skips, 1);
  const bool told = (args.steps & kLeave) != 0 && lane == 0 && is_stand_in_spoiled(watch);
  if (any_in_workgroup(told || is_spoiled(watch))) {
    end_after_fault(args, lane, lanes);
  } else if ((args.steps & kVacate) != 0) {
    vacate(args, lane, lanes);
  }
  if ((args.steps & kLeave) != 0 && lane == 0) {
    if (args.log != nullptr) store_relaxed(&args.log->count, load_relaxed(&control.traced));
    give_back(watch);
  }
}

}  // namespace round_detail

FERRY_HD void run_task(const RoundArgs& args, const Thread& thread) {
  if ((args.steps & kEnter) != 0) round_detail::enter(args, thread.lane);
  round_detail::after_entering(args, thread);
}

FERRY_HD void run_task(const PostingRoundArgs& args, const Thread& thread) {
  if ((args.round.steps & kEnter) != 0) round_detail::enter(args.round, thread.lane);
  for (int i = thread.lane; i < args.count; i += thread.lanes) args.to[i] = args.words[i];
  sync_workgroup();
  round_detail::after_entering(args.round, thread);
}

}  // namespace ferry
