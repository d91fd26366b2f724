// An all-reduce with no barrier: each rank stores its vector into a slot of every rank's inbox, and
// polls the slots of its own. It is a round of its own (kernel_round.hpp).
//
// Each aligned word of 8 bytes publishes itself, and nothing else. It is written by one atomic
// store and is never 0, which stands for an empty word. The thread that has summed a word empties
// it, so an inbox is all 0 between rounds, and calls of any size can share it. The rank's next
// hello publishes that.
//
// A workgroup with several slices alternates between two buffers. A thread has the same words of a
// slice on every rank. It releases the words that it has emptied before it sends its next ones,
// which a peer acquires before it fills that buffer again.
//
// The hellos travel beside the data. Every workgroup hears them all before it leaves, so it spoils
// what it has summed of a rank that disagrees. It also looks at Control::spoiled last, as a failed
// peer may have spoiled an input in place before sending it. A failed world never reads its inboxes
// again.
#pragma once

#include "kernels/common/kernel_round.hpp"
#include "kernels/common/word.hpp"

namespace ferry {

struct PolledSumArgs {
  static constexpr int kThreads = 512;

  KernelRoundArgs round;
  const std::byte* input;  // may be the output
  int64_t bytes;
  int32_t slice_bytes;  // a multiple of 256
  Mailbox* mailboxes[kMaxRanks];
};

namespace polled_detail {

// A word travels inverted. Every bit set would then look empty, so it travels as another word that
// is all NaNs in each type. A sum turns every NaN into the same one.
FERRY_HD uint64_t encode(uint64_t word) { return greater<uint64_t>(~word, 1); }
FERRY_HD uint64_t decode(uint64_t word) { return ~word; }

template <typename BackendThread>
class Worker {
 public:
  FERRY_HD Worker(const PolledSumArgs& args, const Thread& thread)
      : args_(args), thread_(thread), round_(args.round, thread) {}

  FERRY_HD void run() {
    int64_t first = int64_t{thread_.group} * args_.slice_bytes;
    uint64_t word = begin_slice(first, args_.bytes, 0);  // on its way beside the round's number
    greet();
    for (int lap = 0;; ++lap) {
      push(word);
      sum_slice(
          lap > 0, [&](int at, uint64_t sum) { store_output(at, sum); }, [](bool) {});
      first = first_ + int64_t{thread_.groups} * args_.slice_bytes;
      if (first >= args_.bytes || round_.failed()) break;
      fence_acquire();
      fence_release();
      word = begin_slice(first, args_.bytes, ~lap & 1);
    }
    leave();
  }

  // The steps of that, which polled_norm.hpp takes too.

  FERRY_HD KernelRound& round() { return round_; }
  FERRY_HD int length() const { return length_; }

  // The slice stops at `end`, if not before. Returns the thread's first word of it.
  FERRY_HD uint64_t begin_slice(int64_t first, int64_t end, int buffer) {
    first_ = first;
    length_ =
        static_cast<int>(lesser<int64_t>(greater<int64_t>(end - first, 0), args_.slice_bytes));
    slots_ = (buffer * thread_.groups + thread_.group) * ranks() * args_.slice_bytes;
    at_ = thread_.lane * kWordBytes;
    return load_input(at_);
  }

  FERRY_HD void greet() {
    finish_stores();
    sync_workgroup();
    if (thread_.group == 0) round_.for_peers([&](int peer) { round_.say_hello(peer); });
    round_.enter();
  }

  // `word` is the thread's first of the slice.
  FERRY_HD void push(uint64_t word) const {
    const int rank = args_.round.watch.rank;
    FERRY_ROLLED
    for (int at = at_; at < length_ && !round_.failed(); at += stride()) {
      const uint64_t sent = encode(word);
      word = load_input(at + stride());
      for (int to = 0; to < ranks(); ++to) store_relaxed(slot(args_.mailboxes[to], rank, at), sent);
    }
  }

  // Calls take(at, sum) for each of the thread's words. Until the workgroup has `met` its peers,
  // the many threads that sum give up soon, and try again once the few that hear hellos have found
  // them all. After each try, every thread calls tried(whether it has summed all its words).
  template <typename Take, typename Tried>
  FERRY_HD void sum_slice(bool met, Take take, Tried tried) {
    FERRY_ROLLED
    for (;; met = true) {
      while (at_ < length_ && !round_.failed() && sum_word(met, take)) at_ += stride();
      tried(at_ >= length_ && !round_.failed());
      if (met) break;
      hear_hellos();
    }
  }

  // Until ready(), which needs `peer`, or a fault.
  template <typename Ready>
  FERRY_HD void await(int peer, Ready ready) {
    const Watch& watch = args_.round.watch;
    const int index = done_signal(peer);  // a word has no chunk
    const Outcome outcome = poll_until(
        watch, ready, [&] { return WaitTarget::of(FaultKind::kRoundTimeout, peer, index); });
    if (outcome == Outcome::kTimedOut) {
      report_fault(watch, {FaultKind::kRoundTimeout, peer, index, 0, 1, 0, args_.round.call});
    }
    round_.note_fault(outcome != Outcome::kReady);
  }

  FERRY_HD void leave() {
    sync_workgroup();
    round_.leave();
    if (thread_.lane == 0) {
      fence_acquire();
      round_.note_fault(is_spoiled(args_.round.watch) ||
                        round_detail::is_stand_in_spoiled(args_.round.watch));
    }
    round_.share_faults();
    round_.spoil_if_failed(args_.round.output);
  }

 private:
  FERRY_HD int ranks() const { return args_.round.ranks; }
  FERRY_HD int stride() const { return thread_.lanes * kWordBytes; }

  FERRY_HD void hear_hellos() {
    round_.for_peers([&](int peer) {
      round_.hear_hello(peer);
      fence_acquire();
      finish_acquire();
    });
    round_.share_faults();
  }

  FERRY_HD uint64_t* slot(Mailbox* mailbox, int sender, int at) const {
    return &mailbox->inbox[round_.number() % 2]
                          [static_cast<uint32_t>(slots_ + sender * args_.slice_bytes + at) /
                           kWordBytes];
  }

  FERRY_HD uint64_t load_input(int at) const {
    return at < length_ ? load_word(args_.input + first_ + at, length_ - at) : 0;
  }

  FERRY_HD void store_output(int at, uint64_t word) const {
    store_word(reinterpret_cast<std::byte*>(args_.round.output.start) + first_ + at, length_ - at,
               word);
  }

  // Returns false, and changes nothing, if a term has not come.
  template <typename Take>
  FERRY_HD bool sum_word(bool patient, Take take) {
    Mailbox* const own = args_.round.own;
    typename BackendThread::WordSum sum(static_cast<ferry_dtype>(args_.round.call.dtype));
    FERRY_ROLLED
    for (int first = 0; first < ranks(); first += kWordsAtOnce) {
      uint64_t terms[kWordsAtOnce];
      const auto ready = [&] {
        bool all = true;
        for (int i = 0; i < kWordsAtOnce; ++i) {
          terms[i] = first + i < ranks() ? load_relaxed(slot(own, first + i, at_)) : 1;
        }
        for (const uint64_t term : terms) all &= term != 0;
        return all;
      };
      while (!round_.spin_briefly(ready)) {
        if (!patient || !await_word()) return false;
        if (ready()) break;
      }
      for (uint64_t& term : terms) term = decode(term);
      sum.add(terms, lesser(ranks() - first, +kWordsAtOnce));
    }
    take(at_, sum.rounded());
    for (int from = 0; from < ranks(); ++from) store_relaxed(slot(own, from, at_), uint64_t{0});
    return true;
  }

  FERRY_HD bool await_word() {
    FERRY_ROLLED
    for (int peer = 0; peer < ranks() && !round_.failed(); ++peer) {
      const uint64_t* word = slot(args_.round.own, peer, at_);
      await(peer, [&] { return load_relaxed(word) != 0; });
    }
    return !round_.failed();
  }

  const PolledSumArgs& args_;
  Thread thread_;
  KernelRound round_;
  // In bytes.
  int64_t first_ = 0;  // of this slice in the vector
  int length_ = 0;     // of this slice
  int slots_ = 0;      // where its slots lie in the round's half of each inbox
  int at_ = 0;         // the thread's next word to sum, within the slice
};

}  // namespace polled_detail

template <typename BackendThread>
FERRY_HD void run_task(const PolledSumArgs& args, const BackendThread& thread) {
  polled_detail::Worker<BackendThread>(args, thread).run();
}

}  // namespace ferry
