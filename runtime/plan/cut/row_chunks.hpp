// Cuts the shards of rows that one rank receives into chunks. Sender and receiver both compute the
// cut, so it depends only on what all ranks agree on.
#pragma once

#include <span>
#include <vector>

#include "runtime/plan/plan.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

inline constexpr int32_t kRowGranule = 128;       // the height of most tiles
inline constexpr int32_t kNarrowestSlice = 1024;  // elements; engines are slow on narrower rows

struct Chunk {
  Rect rect;
  int owner;
  double arrival;  // estimated, in seconds
  bool shares_next_signal = false;
};

// How the shards travel.
struct RowDelivery {
  int queues;            // they run side by side; that of rank + d, for d from 1, is (d - 1) % queues
  bool interleaves;     // a queue may go back and forth between shards
  bool shares_signals;  // one signal can prove chunks of several shards
};

// What is searched for once, and then decides every queue's cut.
struct CutLimits {
  // For each of kLinkSlowness, the seconds that the GEMM may run on after the last byte.
  std::array<double, kLinkSlowness.size()> slack{};
  // How many of the last waves may have a chunk of their own. Before them, two share one.
  int32_t lone_waves = FERRY_MAX_DIMENSION;
};

class RowCutter {
 public:
  // The arguments must outlive it.
  RowCutter(const GemmProblem& problem, const Rates& rates, std::span<const Rect> shards,
            const RowDelivery& delivery);

  // In order of arrival, and at most kMaxChunks.
  std::vector<Chunk> cut(int receiver) const;

 private:
  const GemmProblem& problem_;
  const Rates& rates_;
  std::span<const Rect> shards_;
  RowDelivery delivery_;
  CutLimits limits_;
};

}  // namespace ferry
