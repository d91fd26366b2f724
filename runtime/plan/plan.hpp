// One operation as data, for every rank: each queue's commands, the tile order, and the signals.
// Plans speak of rectangles of a matrix; the runtime turns those into addresses at each call.
#pragma once

#include <array>
#include <cstdint>
#include <variant>
#include <vector>

#include "kernels/common/gemm.hpp"
#include "kernels/common/round.hpp"

namespace ferry {

inline constexpr int64_t kElementBytes = 2;

struct Rect {
  int32_t row = 0, rows = 0;
  int32_t column = 0, columns = 0;

  int32_t row_end() const { return row + rows; }
  int32_t column_end() const { return column + columns; }
  int64_t area() const { return int64_t{rows} * columns; }
  bool contains(const Rect& other) const { return overlap(other) == other.area(); }
  int64_t overlap(const Rect& other) const {
    const int64_t height = lesser(row_end(), other.row_end()) - greater(row, other.row);
    const int64_t width = lesser(column_end(), other.column_end()) - greater(column, other.column);
    return height > 0 && width > 0 ? height * width : 0;
  }
};

enum class Buffer {
  kInput,     // the caller's shard
  kGathered,  // the whole matrix, in the workspace
};

struct Place {
  int rank;
  Buffer buffer;
};

struct CopyStep {
  Place to, from;
  Rect rect;  // the same in both, in the whole matrix's coordinates
  int chunk;  // the receiver's number for it
};

struct SignalStep {
  int rank, index;
};

// Awaits one of the rank's own round signals, or the end of its handshake.
struct WaitStep {
  static constexpr int kHandshake = -1;
  int index;
};

using Step = std::variant<WaitStep, CopyStep, SignalStep>;

// When a rank copies its input into its own gathered buffer.
enum class Staging {
  kNone,
  kBeforeHandshake,  // so that peers may read it there
  kAfterHandshake,   // beside the transfers, for its own GEMM alone
};

struct RankPlan {
  Rect input;
  bool input_in_heap = false;  // peers can reach it
  Staging staging = Staging::kNone;
  std::vector<std::vector<Step>> queues;
  Schedule schedule{};
  // Who raises each signal that the rank awaits before it leaves the round, else kNobody.
  std::array<uint8_t, kRoundSignals> senders{};
  bool passive = false;  // it only lends its input
};

struct Plan {
  ferry_direction direction = FERRY_DIRECTION_PUSH;
  ferry_route route = FERRY_ROUTE_DIRECT;
  GemmKernel kernel{};
  int workers = 1;
  std::vector<RankPlan> ranks;
};

// The rank that the queue of this number mainly serves, and the reverse.
inline int peer_of_queue(int rank, int queue, int ranks) {
  return (rank + ranks - 1 - queue) % ranks;
}
inline int queue_of_peer(int rank, int peer, int ranks, int queues) {
  return (rank + ranks - 1 - peer) % ranks % queues;
}

}  // namespace ferry
