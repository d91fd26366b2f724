// The kernels that tie a queue to the caller's stream.
//
// Each submission ends with the engine adding one to `finished`, and has one kernel that counts it
// in `eager` or `replayed` when the stream reaches it. That kernel either opens a gate, behind
// which the host has already put the work, or enters the work itself: as packets in a ring, or as
// a note to the proxy thread. Eager kernels that enter work take turns in the order of their
// calls, whatever their streams. Each releases to the system before the engine can start.
#pragma once

#include <hip/hip_runtime_api.h>

#include "ferry/detail/sdma/ring.hpp"
#include "ferry/detail/wait.hpp"

namespace ferry::rocm {

// Just below the wrap, so that every short run crosses it.
inline constexpr uint32_t kFirstCount = 0U - 4;

// In uncached device memory. The counts wrap.
struct QueueCounters {
  uint32_t finished[2] = {kFirstCount};  // one 64-bit word to the engine; only the low half is read
  uint32_t eager = kFirstCount;
  uint32_t replayed = 0;
  uint32_t posted = kFirstCount;  // notes to the proxy
};

// A place in a queue's order.
struct Turn {
  QueueCounters* counters;
  uint32_t eager_before;  // eager submissions that came first; unknown to a captured call
  int16_t peer;
  bool captured;
};

struct Gate {
  QueueCounters* counters;
  uint32_t* word;
  uint32_t value;
  uint64_t* clock;  // optional: receives now_ticks()
};

// In host memory. A kernel publishes note n with the one store of (n + 1) << 32 | program to its
// slot, once the proxy's `taken` has left room.
struct NoteRing {
  static constexpr uint32_t kSlots = 256;
  uint64_t notes[kSlots];
  uint64_t clock;  // now_ticks() of the latest gate or note
  uint32_t taken = kFirstCount;
  QueueCounters initial;  // what the counters are copied from
};

struct Post {
  Turn turn;
  NoteRing* note_ring;
  uint32_t program;
};

// Some of Packets::words, for one ring.
struct Segment {
  Turn turn;
  const sdma::Ring* ring;
  uint16_t begin, end;
  bool last;  // of its submission
};

// One launch's entries, each for a different queue.
template <typename Entry, uint32_t Capacity = 16>
struct Batch {
  uint32_t count = 0;
  Entry entries[Capacity];

  bool full() const { return count == Capacity; }
  void push(const Entry& entry) { entries[count++] = entry; }
};

// The packets travel as kernel arguments, so a graph owns them and nothing is allocated.
struct Packets {
  static constexpr uint32_t kCapacity = 832;
  Batch<Segment, 8> segments;
  uint32_t words[kCapacity];
};
static_assert(sizeof(Watch) + sizeof(Packets) <= 4096 - 256, "HIP adds 256 bytes of its own");

hipError_t load_queue_kernels();
hipError_t launch_gates(const Batch<Gate>& gates, hipStream_t stream);
hipError_t launch_posts(const Watch& watch, const Batch<Post>& posts, hipStream_t stream);
hipError_t launch_packets(const Watch& watch, const Packets& packets, hipStream_t stream);
// For a copy of too many packets to pass as arguments. It is never the last of a submission.
hipError_t launch_split(const Watch& watch, const Turn& turn, const sdma::Ring* ring,
                        const sdma::CopySplit& split, hipStream_t stream);
// Waits for every submission before each turn.
hipError_t launch_joins(const Watch& watch, const Batch<Turn>& turns, hipStream_t stream);

}  // namespace ferry::rocm
