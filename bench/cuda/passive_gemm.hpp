// Rank 0 of a case. What crosses between ranks lies in the heap, which for the peers is pinned host
// memory: every version of the shards of A, or one C.
#pragma once

#include "bench/harness/world.hpp"
#include "bench/options.hpp"

namespace ferry::bench {

class PassiveGemm {
 public:
  // What a world must have to serve some cases.
  struct Needs {
    size_t heap_elements = 0, workspace_bytes = 0;
    bool kernel_queues = false;

    bool operator==(const Needs&) const = default;
    void add(Case shape, const Variants& variants, int versions);
  };

  // The world is on `cuda`, and serves every variant of the case that has these settings.
  PassiveGemm(const Case& shape, const Options& options, const std::string& settings,
              int versions = kVersions);
  // The same with room for other cases of as many ranks.
  PassiveGemm(const Case& shape, const Options& options, const std::string& settings, int versions,
              const Needs& needs);

  // Turns to another case of as many ranks. False if that does not fit.
  bool reshape(const Case& shape);

  const World& world() const { return world_; }
  const Needs& needs() const { return needs_; }

  // The rank's block of the matrix that moves. C has only one version.
  uint16_t* block(int rank, int version = 0) const;
  // Those of an FP8 A, which takes only the first half of its block.
  float* scales(int rank, int version) const;

  // Of `own_a` and `own_c`, the one that crosses is replaced by its place in the heap.
  ferry_gemm_args args(int version, const void* own_a, const void* b, void* own_c,
                       const ferry_tuning& tuning) const;

 private:
  Case shape_;
  int versions_;
  Needs needs_;
  World world_;
  uint16_t* heap_;
};

}  // namespace ferry::bench
