// Rank 0 of a case. What crosses between ranks lies in the heap, which for the peers is pinned host
// memory: every version of the shards of A, or one C.
#pragma once

#include "bench/harness/world.hpp"
#include "bench/options.hpp"

namespace ferry::bench {

class PassiveGemm {
 public:
  // The world is on `cuda`, and serves every variant of the case that has these settings.
  PassiveGemm(const Case& shape, const Options& options, const std::string& settings,
              int versions = kVersions);

  // Turns to another case of the same operation and ranks. False if that does not fit.
  bool reshape(const Case& shape);

  const World& world() const { return world_; }

  // The rank's block of the matrix that moves. C has only one version.
  uint16_t* block(int rank, int version = 0) const {
    return world_.on_rank(rank, blocks_[version]);
  }

  // Of `own_a` and `own_c`, the one that crosses is replaced by its place in the heap.
  ferry_gemm_args args(int version, const void* own_a, const void* b, void* own_c,
                       const ferry_tuning& tuning) const;

 private:
  Case shape_;
  size_t workspace_bytes_;
  int64_t block_elements_;
  std::vector<uint16_t*> blocks_;  // by version
  World world_;
};

}  // namespace ferry::bench
