// A round (round.hpp) that one kernel makes by itself, on any number of workgroups.
//
// Workgroup 0 takes Control::busy and says the hello. Every workgroup reads the round's number and
// then counts itself in, and the last to do so advances it. The last to leave gives `busy` back.
//
// Nothing guards a mailbox before the hellos or after the kernel, because rounds alternate between
// its halves. A rank that is healthy in round r has heard every hello of round r - 1, whatever call
// that was, so every peer has finished round r - 2. A rank that has failed knows no such thing, so
// it writes nothing more to its peers.
//
// A kernel that uses the workspace takes the rank's vacancy back with its hello (handshake.hpp). It
// touches no signals, so the last to leave gives the peers whatever vacancy they had before.
//
// A workgroup that has met a fault spoils all of every output, after its own last store.
#pragma once

#include "kernels/common/mailbox.hpp"
#include "kernels/common/round.hpp"

namespace ferry {

struct KernelRoundArgs {
  Watch watch;
  Call call;
  int32_t ranks;  // that meet
  Mark mark;
  Mailbox* own;
  Footprint output;
  bool uses_workspace;
};

// One thread's part. The last lanes of a workgroup do the round's work, so that where there is
// little data, the first ones do not wait for it.
class KernelRound {
 public:
  static constexpr int kWave = 64;

  FERRY_HD KernelRound(const KernelRoundArgs& args, const Thread& thread)
      : args_(args),
        thread_(thread),
        number_(load_relaxed(&args.watch.control->round) + 1),
        skips_(first_peer() < args.ranks ? load_relaxed(&args.watch.control->skips) : 0),
        failed_(is_spoiled(args.watch)) {
    // A peer that disagrees reads it. Only the first fault is kept, so none does so too late.
    if (thread.group == 0 && first_peer() == 0) round_detail::set_call(args.watch, args.call);
  }

  FERRY_HD uint32_t number() const { return number_; }
  FERRY_HD uint64_t greeting() const { return hello().greeting(); }

  // What this thread knows.
  FERRY_HD bool failed() const { return failed_; }
  FERRY_HD void note_fault(bool found) { failed_ |= found; }
  // A barrier of the workgroup, after which its threads agree on failed().
  FERRY_HD void share_faults() { failed_ = any_in_workgroup(failed_); }

  // Calls visit(peer) on some lane of the last wave.
  template <typename Visit>
  FERRY_HD void for_peers(Visit visit) const {
#if defined(__CUDA_ARCH__)
#pragma unroll 1
#endif
    for (int peer = first_peer(); peer < args_.ranks; peer += thread_.lanes) {
      if (peer != args_.watch.rank) visit(peer);
    }
  }

  // After a barrier of the workgroup, by when all its threads have read the number.
  FERRY_HD void enter() {
    if (!does_atomics()) return;
    Control& control = *args_.watch.control;
    const uint32_t busy = thread_.group == 0 ? compare_and_swap(&control.busy, 0U, 1U) : 0;
    uint32_t before = number_ - 1;
    if (is_last_to_count(&control.entered) && !failed_) {
      before = compare_and_swap(&control.round, before, number_);
    }
    if (busy == 0 && before == number_ - 1) return;
    report_fault(args_.watch, {FaultKind::kOverlap, args_.watch.rank, 0, 0, 0, 0, args_.call});
    failed_ = true;
  }

  FERRY_HD void say_hello(int peer) const {
    if (failed_) return;
    if (args_.uses_workspace) round_detail::tell_vacancy(args_.watch, peer, false);
    round_detail::say_hello(args_.watch, hello(), peer);
  }

  // The caller acquires afterwards.
  FERRY_HD void hear_hello(int peer) {
    const uint64_t* slot = &inbox_of(args_.watch).hello[peer][number_ % 2];
    if (spin_briefly([&] { return load_relaxed(slot) == greeting(); }) && hello().mark == 0) return;
    round_detail::await_hello(args_.watch, hello(), peer);
    failed_ |= is_spoiled(args_.watch);
  }

  // The start of a wait, without the clock that a GPU is slow to read, or a host thread's naps.
  template <typename Ready>
  FERRY_HD bool spin_briefly(Ready ready) const {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    constexpr int kPolls = 32;
#pragma unroll 1
    for (int poll = 0; poll < kPolls; ++poll) {
      if (ready()) return true;
    }
#else
    for (const uint64_t start = now_ticks();
         now_ticks() - start < args_.watch.check_ticks && !has_failed(args_.watch); relax(0)) {
      if (ready()) return true;
    }
#endif
    return false;
  }

  FERRY_HD void leave() const {
    Control& control = *args_.watch.control;
    if (args_.uses_workspace) {
      finish_stores();
      sync_workgroup();
    }
    if (!does_atomics()) return;
    if (args_.uses_workspace) fence_release();
    if (!is_last_to_count(&control.left)) return;
    if (args_.uses_workspace) restore_vacancy();
    round_detail::give_back(args_.watch);
  }

  // The threads must agree on failed().
  FERRY_HD void spoil_if_failed(const Footprint& output) const {
    if (!failed_) return;
    finish_stores();
    sync_workgroup();
    spoil(output, thread_.lane, thread_.lanes);
  }

 private:
  FERRY_HD int first_peer() const { return thread_.lanes - 1 - thread_.lane; }
  // In another wave than the lanes that wait for the peers.
  FERRY_HD bool does_atomics() const { return first_peer() == lesser(kWave, thread_.lanes - 1); }

  FERRY_HD round_detail::Hello hello() const {
    return {number_, skips_, args_.mark.used(), args_.call};
  }

  FERRY_HD void restore_vacancy() const {
    fence_acquire();
    if (load_relaxed(&args_.watch.control->vacant) == 0 || is_spoiled(args_.watch)) return;
    fence_release();
    for (int peer = 0; peer < args_.ranks; ++peer) {
      if (peer != args_.watch.rank) round_detail::tell_vacancy(args_.watch, peer, true);
    }
  }

  FERRY_HD bool is_last_to_count(uint32_t* counter) const {
    if (thread_.groups == 1) return true;
    if (fetch_add(counter, 1) + 1 != static_cast<uint32_t>(thread_.groups)) return false;
    store_relaxed(counter, 0U);
    return true;
  }

  const KernelRoundArgs& args_;
  Thread thread_;
  uint32_t number_, skips_;
  bool failed_;
};

}  // namespace ferry
