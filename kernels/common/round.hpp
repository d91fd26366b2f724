// The round protocol that frames every collective call. One workgroup runs it, on the caller's
// stream, before and after the call's copies and GEMM.
//
//   enter   take Control::busy, so that two calls of one world never run at once
//   meet    lower own signals; advance the round; say hello to every peer; await every peer's hello
//   close   await every signal addressed to this rank
//   leave   give Control::busy back
//
// The hello store publishes the lowered signals, the rank's input, and that its workspace may be
// overwritten. Queues start only after `meet`, so no engine touches a rank that has not said hello.
// After `close` nothing is in flight towards the rank, so the next `meet` can lower its signals.
// The round number lives in device memory and signals take a constant, so graphs replay.
//
// After a fault each step poisons the board and then raises every signal, which releases this
// rank's engines.
#pragma once

#include "kernels/common/trace.hpp"
#include "kernels/common/wait.hpp"

namespace ferry {

inline constexpr uint32_t kEnter = 1, kMeet = 2, kClose = 4, kLeave = 8;
inline constexpr int kRoundThreads = 64;
inline constexpr uint8_t kNobody = 0xFF;

struct RoundArgs {
  Watch watch;
  uint32_t steps;
  int32_t ranks;
  Call call;
  uint32_t initial;                // what `meet` sets the signals to: 0, or kRaised to time a GEMM
  uint8_t senders[kRoundSignals];  // who raises each signal that `close` awaits, else kNobody
  TraceLog* log;                   // optional; `leave` publishes its length
};

namespace round_detail {

FERRY_HD void set_signals(Control& control, uint32_t value, int lane, int lanes) {
  for (int i = lane; i < kRoundSignals; i += lanes) store_relaxed(&control.signals[i], value);
}

FERRY_HD void await_hello(const RoundArgs& args, int peer, uint32_t round) {
  const Control& control = *args.watch.control;
  uint64_t hello = 0;
  const Outcome outcome = poll_until(args.watch, [&] {
    hello = load_relaxed(&control.hello[peer][round % 2]);
    return hello >> 32 == round;
  });
  fence_acquire();
  if (outcome == Outcome::kTimedOut) {
    const auto seen = static_cast<uint32_t>(load_relaxed(&control.hello[peer][~round % 2]) >> 32);
    report_fault(args.watch, {FaultKind::kHandshakeTimeout, peer, 0, 0, round, seen, args.call});
  } else if (outcome == Outcome::kReady && static_cast<uint32_t>(hello) != args.call.digest) {
    // The peer meets a mismatch too, so it does not go on to overwrite its call.
    report_fault(args.watch,
                 {FaultKind::kMismatch, peer, 0, 0, 0, 0, args.call, control.peers[peer]->call});
  }
}

FERRY_HD void meet(const RoundArgs& args, int lane, int lanes) {
  Control& control = *args.watch.control;
  const bool healthy = !has_failed(args.watch);
  const uint32_t round = load_relaxed(&control.round) + 1;
  if (healthy) {
    set_signals(control, args.initial, lane, lanes);
    if (lane == 0) control.call = args.call;
  }
  sync_workgroup();
  if (!healthy) return;
  if (lane == 0) {
    store_relaxed(&control.round, round);
    store_relaxed(&control.traced, 0U);
  }
  for (int peer = lane; peer < args.ranks; peer += lanes) {
    if (peer == args.watch.rank) continue;
    uint64_t* slots = control.outbox[peer];
    fence_release();
    store_relaxed(&slots[round % 2], uint64_t{round} << 32 | args.call.digest);
  }
  for (int peer = lane; peer < args.ranks; peer += lanes) {
    if (peer != args.watch.rank) await_hello(args, peer, round);
  }
}

FERRY_HD void close(const RoundArgs& args, int lane, int lanes) {
  for (int i = lane; i < kRoundSignals; i += lanes) {
    if (args.senders[i] != kNobody) await(args.watch, round_signal(args.watch, i, args.senders[i]));
  }
}

}  // namespace round_detail

// Every thread of the workgroup calls this: `lane` of `lanes`.
FERRY_HD void run_round_steps(const RoundArgs& args, int lane, int lanes) {
  Control& control = *args.watch.control;
  if ((args.steps & kEnter) != 0) {
    if (lane == 0 && compare_and_swap(&control.busy, 0U, 1U) != 0) {
      report_fault(args.watch, {FaultKind::kOverlap, args.watch.rank, 0, 0, 0, 0, args.call});
    }
    sync_workgroup();
  }
  if ((args.steps & kMeet) != 0) round_detail::meet(args, lane, lanes);
  if ((args.steps & kClose) != 0) round_detail::close(args, lane, lanes);
  sync_workgroup();
  if (has_poisoned(args.watch)) round_detail::set_signals(control, kRaised, lane, lanes);
  if ((args.steps & kLeave) != 0 && lane == 0) {
    if (args.log != nullptr) store_relaxed(&args.log->count, load_relaxed(&control.traced));
    store_relaxed(&control.busy, 0U);
  }
}

}  // namespace ferry
