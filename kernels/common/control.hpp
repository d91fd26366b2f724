// The words through which ranks, engines and the host talk. Layouts only.
//
// Control: one per rank, in its device memory. Peers write `hello`, engines write `signals`, and
// the rank's own kernels write the rest.
// Board: one per world, in host memory that every rank and device maps. A rank writes only its own
// entry, and `poison`. The store to `poison` publishes the fault that it points at.
#pragma once

#include <ferry/ferry.h>

#include <cstdint>

namespace ferry {

inline constexpr int kMaxRanks = FERRY_MAX_RANKS;
inline constexpr int kMaxChunks = 128;  // that one rank receives in one round

// A round's signals. Word c says that this rank's chunk c has arrived; word consumed_signal(p)
// says that peer p has finished reading this rank. Each is lowered by its reader at the start of
// the round and raised once, to a constant, so a captured graph can replay it.
inline constexpr int kRoundSignals = kMaxChunks + kMaxRanks;
inline constexpr uint32_t kRaised = 1;
constexpr int consumed_signal(int peer) { return kMaxChunks + peer; }

enum class Operation : uint32_t { kNone, kBarrier, kAgGemm };

// What a rank was asked to do. Ranks compare `digest`; the rest is for the message if they differ.
struct Call {
  Operation operation;
  uint32_t dtype;
  uint32_t m, n, k;
  uint32_t digest;
};

struct Control {
  uint32_t signals[kRoundSignals];
  // From each peer: round << 32 | digest. Slots alternate, as a peer can be one round ahead.
  uint64_t hello[kMaxRanks][2];
  uint32_t round;   // of the latest handshake; it wraps
  uint32_t busy;    // a call is between its first and last step
  uint32_t failed;  // a kernel has met a fault, or seen the board's poison
  uint32_t traced;  // events recorded in this round
  uint64_t looked;  // when a waiting thread last looked at the board
  Call call;
  // Constant after set-up.
  uint64_t* outbox[kMaxRanks];  // the pair of hello slots that this rank writes for each peer
  const Control* peers[kMaxRanks];
};

enum class FaultKind : uint32_t {
  kNone,
  kHandshakeTimeout,  // `peer` did not enter the round
  kRoundTimeout,      // round signal `index` did not come from `peer`
  kSignalTimeout,     // word `index` of a user's signals did not come from `peer`
  kQueueTimeout,      // the queue to `peer` made no room, or did not finish
  kMismatch,          // `peer` entered the round with another call
  kOverlap,           // a call began while another was running
};

struct Fault {
  FaultKind kind;
  int32_t peer;
  int32_t index;
  uint32_t round;
  uint32_t expected;
  uint32_t seen;
  Call mine, theirs;
};

struct Board {
  // 0 while all is well. Else 1 + a rank whose kernel filled its `fault`, or kPoisonedByHost + a
  // rank whose host filled its `status` and `message`.
  uint32_t poison;
  struct Entry {
    uint64_t timeout_ticks;
    Fault fault;
    int32_t status;
    char message[308];
  } ranks[kMaxRanks];
};
inline constexpr uint32_t kPoisonedByHost = 1 + kMaxRanks;

}  // namespace ferry
