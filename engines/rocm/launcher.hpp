// Gathers what the queues of one call need from the stream into as few kernels as possible.
#pragma once

#include <span>
#include <vector>

#include "engines/rocm/queue_kernels.hpp"

namespace ferry::rocm {

// What is added for one queue runs in the order of adding. Nothing is certain to have been
// launched before flush().
class Launcher {
 public:
  Launcher(const Watch& watch, hipStream_t stream);

  bool captured() const { return captured_; }

  void open(const Gate& gate);
  void post(const Post& post);
  void join(const Turn& turn);

  // The parts of a submission to a ring, whose reservations may have up to `max_words` words.
  struct Target {
    Turn turn;
    const sdma::Ring* ring;
    uint64_t max_words;
  };
  void write(const Target& target, std::span<const uint32_t> packet);
  void write(const Target& target, const sdma::CopySplit& split);
  void end_submission() { last_segment().last = true; }

  void flush();

 private:
  // Entries of one launch run at once, so a queue's second one goes in the next.
  void make_room(const QueueCounters* queue, bool full);
  Segment& last_segment() { return packets_.segments.entries[packets_.segments.count - 1]; }

  Watch watch_;
  hipStream_t stream_;
  bool captured_;
  std::vector<const QueueCounters*> queues_;  // that have an entry
  Batch<Gate> gates_;
  Batch<Post> posts_;
  Batch<Turn> joins_;
  Packets packets_;
  uint16_t words_ = 0;
};

}  // namespace ferry::rocm
