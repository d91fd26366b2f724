// Cuts the shards of rows that one rank receives into chunks. Sender and receiver both compute the
// cut, so it depends only on what all ranks agree on.
#pragma once

#include <span>
#include <vector>

#include "runtime/plan/cut/chunk.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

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
            const Delivery& delivery);

  // In order of arrival, and at most kMaxChunks.
  std::vector<Chunk> cut(int receiver) const;

 private:
  const GemmProblem& problem_;
  const Rates& rates_;
  std::span<const Rect> shards_;
  Delivery delivery_;
  CutLimits limits_;
};

}  // namespace ferry
