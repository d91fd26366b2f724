// Waits that always end, for host and device.
//
// A wait polls its word with relaxed loads. Only once it has lasted a while does it look at the
// board for poison and for the deadline, and then one thread of the rank at a time, the one that
// advances Control::looked: the board is across the host link, where reads queue behind the copies
// and behind each other.
//
// The first thread of a rank to give up claims Control::failed, fills the rank's fault, and
// publishes it by poisoning the board. Only then does it store kFailed, and no other thread gives
// up before that. Every later wait of that rank ends at once, and work runs on to its end with
// meaningless data, which no host reports as good because each reads the same poison.
//
// That thread may have waited for a rank that was only waiting itself. So a wait that has used an
// eighth of its time notes on the board what it is for, and the host follows those notes.
#pragma once

#include "ferry/detail/control.hpp"
#include "ferry/detail/portable.hpp"

namespace ferry {

// What a kernel needs in order to wait. Addresses are the device's.
struct Watch {
  Control* control;
  Board* board;
  int32_t rank;
  uint32_t check_ticks;  // between two looks at the board
};

// If so, the poison is visible to every rank.
FERRY_HD bool has_failed(const Watch& watch) {
  return load_relaxed(&watch.control->failed) == kFailed;
}

FERRY_HD void poison_board(const Watch& watch, const Fault& fault) {
  // Member by member: Clang copies a whole struct through scratch memory on AMD GPUs.
  const auto copy = [](const Call& call) {
    return Call{call.operation, call.dtype, call.m, call.n, call.k, call.digest};
  };
  const Refusal& why = fault.refusal;
  watch.board->ranks[watch.rank].fault = {
      fault.kind,
      fault.peer,
      fault.index,
      load_relaxed(&watch.control->round),
      fault.expected,
      fault.seen,
      copy(fault.mine),
      copy(fault.theirs),
      {why.function, why.cause, why.value, why.extent, why.limit}};
  fence_release();
  store_relaxed(&watch.board->poison, static_cast<uint32_t>(1 + watch.rank));
}

// The rank has failed on return, even if another thread came first.
FERRY_HD void report_fault(const Watch& watch, const Fault& fault) {
  if (compare_and_swap(&watch.control->failed, 0U, kFailing) == 0) {
    // Reading the poison back shows that it has crossed the host link.
    while (load_relaxed(&watch.board->poison) == 0) poison_board(watch, fault);
    fence_release();
    store_relaxed(&watch.control->failed, kFailed);
  }
  // That thread waits for nothing. No else: the lanes of a wave would take the branches in turn.
  for (uint32_t polls = 0; !has_failed(watch); ++polls) relax(polls);
}

enum class Outcome { kReady, kAbandoned, kTimedOut };

// A thread that loses its turn loses it to another long wait, which ends or times out itself.
FERRY_HD bool takes_turn_at_board(const Watch& watch, uint64_t now) {
  const uint64_t looked = load_relaxed(&watch.control->looked);
  return static_cast<int64_t>(now - looked) >= watch.check_ticks / 2 &&
         compare_and_swap(&watch.control->looked, looked, now) == looked;
}

// Polls until ready(). It does not acquire, and leaves reporting a timeout to the caller.
// want() is called only once the wait is overdue.
template <typename Ready, typename Wanted>
FERRY_HD Outcome poll_until(const Watch& watch, Ready ready, Wanted want) {
  if (ready()) return Outcome::kReady;
  if (has_failed(watch)) return Outcome::kAbandoned;
  const uint64_t start = now_ticks();
  uint64_t checked = start;
  bool noted = false;
  for (uint32_t polls = 0;; polls += polls < UINT32_MAX) {
    relax(polls);
    const uint64_t now = now_ticks();  // before the poll, so that a long preemption is no timeout
    if (ready()) break;
    if (now - checked < watch.check_ticks) continue;
    checked = now;
    if (has_failed(watch)) return Outcome::kAbandoned;
    if (!takes_turn_at_board(watch, now)) continue;
    if (load_relaxed(&watch.board->poison) != 0) {
      store_relaxed(&watch.control->failed, kFailed);
      return Outcome::kAbandoned;
    }
    Board::Entry& entry = watch.board->ranks[watch.rank];
    const uint64_t timeout = load_relaxed(&entry.timeout_ticks);
    if (now - start > timeout) return Outcome::kTimedOut;
    if (now - start <= timeout / 8) continue;
    store_relaxed(&entry.overdue.word, want().word);
    noted = true;
  }
  if (noted && load_relaxed(&watch.board->poison) == 0) {
    store_relaxed(&watch.board->ranks[watch.rank].overdue.word, 0U);
  }
  return Outcome::kReady;
}

// A word to wait for, and how to name it in a fault.
struct Awaited {
  const uint32_t* word;
  uint32_t value;
  FaultKind kind;
  int32_t peer;
  int32_t index;
};

FERRY_HD bool has_reached(uint32_t seen, uint32_t value) {
  return static_cast<int32_t>(seen - value) >= 0;
}

// Returns whether the word arrived. The caller acquires afterwards.
FERRY_HD bool await(const Watch& watch, const Awaited& awaited) {
  uint32_t seen = 0;
  const Outcome outcome = poll_until(
      watch, [&] { return has_reached(seen = load_relaxed(awaited.word), awaited.value); },
      [&] { return Want::of(awaited.kind, awaited.peer, awaited.index); });
  if (outcome == Outcome::kTimedOut) {
    report_fault(watch, {awaited.kind, awaited.peer, awaited.index, 0, awaited.value, seen});
  }
  return outcome == Outcome::kReady;
}

// As await(), for one of the rank's round signals.
FERRY_HD bool await_round_signal(const Watch& watch, int index) {
  const Control& control = *watch.control;
  const Outcome outcome = poll_until(
      watch, [&] { return load_relaxed(&control.signals[index]) == kRaised; },
      [&] { return Want::of(FaultKind::kRoundTimeout, control.senders[index], index); });
  if (outcome == Outcome::kTimedOut) {
    report_fault(watch, {FaultKind::kRoundTimeout,
                         control.senders[index],
                         index,
                         0,
                         kRaised,
                         0,
                         {control.call.operation}});
  }
  return outcome == Outcome::kReady;
}

FERRY_HD Awaited round_signal(const Watch& watch, int index, int peer) {
  return {&watch.control->signals[index], kRaised, FaultKind::kRoundTimeout, peer, index};
}

}  // namespace ferry
