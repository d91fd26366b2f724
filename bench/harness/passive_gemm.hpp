// Rank 0 of a case. What crosses between ranks lies in the heap, which for the peers is pinned host
// memory: every version of the shards of A, or one C.
#pragma once

#include <array>

#include "bench/harness/world.hpp"
#include "bench/options.hpp"

namespace ferry::bench {

// With the operation, the sizes and the type alone.
ferry_gemm_args bare_args(const Case& shape);
size_t workspace_for(const Case& shape);

class PassiveGemm {
 public:
  // The world serves every variant of the case that has these settings. `spare_bytes` of its heap
  // are left free.
  PassiveGemm(const Case& shape, const Options& options, const std::string& backend,
              const std::string& settings, size_t spare_bytes = 0, int versions = kVersions);

  // Turns to another case of the same operation and ranks. False if that does not fit.
  bool reshape(const Case& shape);

  const World& world() const { return world_; }

  // If the case fetches A.
  uint16_t* shard(int version, int rank) const { return world_.on_rank(rank, shards_[version]); }
  // If the case sends C. Rank 0's rows come first.
  uint16_t* c(int rank) const { return world_.on_rank(rank, c_); }

  // Of `own_a` and `own_c`, the one that crosses is replaced by its place in the heap.
  ferry_gemm_args args(int version, const void* own_a, const void* b, void* own_c,
                       const ferry_tuning& tuning) const;

 private:
  Case shape_;
  size_t workspace_bytes_, block_elements_;
  World world_;
  std::array<uint16_t*, kVersions> shards_{};
  uint16_t* c_ = nullptr;
};

}  // namespace ferry::bench
