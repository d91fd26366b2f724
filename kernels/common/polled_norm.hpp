// The all-reduce of polled_sum.hpp, with a norm (row_norm.hpp).
//
// A slice is a *segment* of a row, and the workgroups that share a row are *siblings*. A team that
// has summed a block (moments.hpp) stores its moments into a word of each sibling, in the rank's
// own inbox, behind the slots. Every team polls its workgroup's words, adds them up, and normalises
// what it has summed. Those words are like the others of an inbox: each publishes itself, is never
// 0, and is emptied by the workgroup that has read it.
//
// Siblings with several rows alternate between two sets of words. A workgroup releases the set that
// it has emptied before it gives the next row's moments, which a sibling acquires before it fills
// that set again.
//
// A workgroup that has failed gives no moments. It has left a fault, which ends its siblings'
// waits.
#pragma once

#include "kernels/common/polled_sum.hpp"
#include "kernels/common/row_norm.hpp"

namespace ferry {

// The round's output is `normed`.
struct PolledNormArgs : PolledSumArgs {
  RowNorm norm;
  int32_t segments;        // of a row; they divide the workgroups
  int32_t moments_offset;  // in the round's half of the inbox
  Footprint others[2];     // the total and the scales

  // What the moments take there.
  static constexpr int64_t moments_bytes(int groups, int64_t row_bytes) {
    return int64_t{2} * groups * ceil_div<int64_t>(row_bytes, kBlockBytes) * kWordBytes;
  }
};

namespace polled_detail {

template <typename BackendThread>
class NormWorker {
 public:
  FERRY_HD NormWorker(const PolledNormArgs& args, const Thread& thread)
      : args_(args),
        thread_(thread),
        team_(thread),
        sums_(args, thread),
        row_(thread.group / args.segments),
        segment_(thread.group % args.segments),
        blocks_(ceil_div(static_cast<int>(args.norm.row_bytes()), +kBlockBytes)) {}

  FERRY_HD void run() {
    uint64_t word = begin_row();
    sums_.greet();
    for (bool met = false;; met = true) {
      sums_.push(word);
      bool given = false;
      sums_.sum_slice(
          met, [&](int at, uint64_t sum) { add_residual(at, sum); },
          [&](bool summed) {
            if (given || !Team::all(summed)) return;
            give_moments();
            given = true;
          });
      if (team_.index * kBlockBytes < sums_.length()) normalise();
      round().share_faults();
      for (int i = thread_.lane; i < blocks_; i += thread_.lanes)
        store_relaxed(moments_of(thread_.group) + i, uint64_t{0});
      row_ += thread_.groups / args_.segments;
      if (row_ * args_.norm.row_bytes() >= args_.bytes || round().failed()) break;
      fence_acquire();
      fence_release();
      sync_workgroup();
      buffer_ ^= 1;
      word = begin_row();
    }
    sums_.leave();
    FERRY_ROLLED
    for (const Footprint& other : args_.others) round().spoil_if_failed(other);
  }

 private:
  static constexpr uint64_t kGiven = uint64_t{1} << 63;  // the sign of the peak, which has none
  static constexpr int kAtOnce = 4;                      // words that a lane polls

  FERRY_HD KernelRound& round() { return sums_.round(); }
  FERRY_HD NormRow<false> row() const { return {args_.norm, args_.norm.dtype, row_}; }

  // `at` counts bytes of the slice. A thread keeps what belongs to its first word in registers.
  FERRY_HD int word_at(int at) const { return (segment_ * args_.slice_bytes + at) / kWordBytes; }
  FERRY_HD bool is_kept(int at) const { return at == thread_.lane * kWordBytes; }
  FERRY_HD uint64_t total(int at) const { return is_kept(at) ? kept_ : row().total(word_at(at)); }
  FERRY_HD uint64_t weight(int at) const {
    return is_kept(at) ? weight_ : row().weight(word_at(at));
  }

  FERRY_HD uint64_t begin_row() {
    const int64_t start = row_ * args_.norm.row_bytes();
    const uint64_t word = sums_.begin_slice(start + segment_ * args_.slice_bytes,
                                            start + args_.norm.row_bytes(), buffer_);
    if (const int at = thread_.lane * kWordBytes; at < sums_.length()) {
      kept_ = row().residual(word_at(at));
      weight_ = row().weight(word_at(at));
    }
    return word;
  }

  FERRY_HD void add_residual(int at, uint64_t sum) {
    const uint64_t residual = is_kept(at) ? kept_ : row().residual(word_at(at));
    const uint64_t total = row().add_residual(word_at(at), sum, residual);
    if (is_kept(at)) kept_ = total;
  }

  FERRY_HD uint64_t* moments_of(int group) {
    return &args_.round.own
                ->inbox[round().number() % 2][args_.moments_offset / kWordBytes +
                                              (buffer_ * thread_.groups + group) * blocks_];
  }

  FERRY_HD void give_moments() {
    FERRY_ROLLED
    for (int first = team_.index * kBlockBytes; first < sums_.length();
         first += team_.count * kBlockBytes) {
      const Moments block = team_.fold([&](int i) {
        const int at = first + i * kWordBytes;
        return at < sums_.length() ? row().measure(total(at), weight(at)) : Moments{};
      });
      const uint64_t word =
          kGiven | uint64_t{block.peak} << 32 | __builtin_bit_cast(uint32_t, block.squares);
      FERRY_ROLLED
      for (int sibling = team_.lane; sibling < args_.segments; sibling += team_.lanes) {
        store_relaxed(moments_of(thread_.group - segment_ + sibling) + word_at(first) / kBlockWords,
                      word);
      }
    }
  }

  FERRY_HD Moments await_strand(int strand) {
    const uint64_t* const words = moments_of(thread_.group);
    Moments so_far{};
    FERRY_ROLLED
    for (int first = strand; first < blocks_ && !round().failed(); first += kAtOnce * kStrands) {
      uint64_t found[kAtOnce];
      const auto ready = [&] {
        bool all = true;
        for (int i = 0; i < kAtOnce; ++i) {
          const int block = first + i * kStrands;
          found[i] = block < blocks_ ? load_relaxed(words + block) : kGiven;
        }
        for (const uint64_t word : found) all &= word != 0;
        return all;
      };
      if (!round().spin_briefly(ready)) sums_.await(args_.round.watch.rank, ready);
      for (const uint64_t word : found) {
        so_far = so_far + Moments{float_of(word), static_cast<uint32_t>((word & ~kGiven) >> 32)};
      }
    }
    return so_far;
  }

  FERRY_HD void normalise() {
    const auto factors =
        row().factors(team_.fold_strands([&](int strand) { return await_strand(strand); }));
    FERRY_ROLLED
    for (int at = thread_.lane * kWordBytes; at < sums_.length() && !round().failed();
         at += thread_.lanes * kWordBytes) {
      row().store_normed(word_at(at), total(at), weight(at), factors);
    }
  }

  const PolledNormArgs& args_;
  Thread thread_;
  Team team_;
  Worker<BackendThread> sums_;
  int64_t row_;
  int segment_, blocks_;
  int buffer_ = 0;
  uint64_t kept_ = 0;  // the residual, and then the total
  uint64_t weight_ = 0;
};

}  // namespace polled_detail

template <typename BackendThread>
FERRY_HD void run_task(const PolledNormArgs& args, const BackendThread& thread) {
  polled_detail::NormWorker<BackendThread>(args, thread).run();
}

}  // namespace ferry
