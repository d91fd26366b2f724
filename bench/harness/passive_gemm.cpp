#include "bench/harness/passive_gemm.hpp"

#include <algorithm>

namespace ferry::bench {

ferry_gemm_args bare_args(const Case& shape) {
  return {.size = sizeof(ferry_gemm_args),
          .operation = shape.operation,
          .m = shape.m,
          .n = shape.n,
          .k = shape.k,
          .dtype = shape.dtype(),
          .lda = shape.lda()};
}

size_t workspace_for(const Case& shape) { return workspace_for(bare_args(shape), shape.ranks); }

namespace {

// Rank 0's shard is the largest.
size_t block_elements(const Case& shape) {
  return shape.sends_c() ? shape.m * shape.n : shape.shard_of(0).rows * shape.lda();
}

size_t heap_bytes(const Case& shape, int versions) {
  return (shape.sends_c() ? 1 : versions) * heap_for(block_elements(shape) * sizeof(uint16_t));
}

}  // namespace

PassiveGemm::PassiveGemm(const Case& shape, const Options& options, const std::string& backend,
                         const std::string& settings, size_t spare_bytes, int versions)
    : shape_(shape),
      workspace_bytes_(workspace_for(shape)),
      block_elements_(block_elements(shape)),
      world_({.ranks = shape.ranks,
              .backend = backend.c_str(),
              .timeout_ms = options.timeout_ms,
              .device_heap_bytes = heap_bytes(shape, versions) + spare_bytes,
              .workspace_bytes = workspace_bytes_,
              .settings = settings.c_str(),
              .passive_peers = 1,
              .kernel_queues =
                  std::ranges::any_of(options.variants_of(shape.operation), issued_by_kernel)}) {
  if (shape.sends_c()) {
    c_ = world_.allocate<uint16_t>(block_elements_);
  } else {
    for (int v = 0; v < versions; ++v) shards_[v] = world_.allocate<uint16_t>(block_elements_);
  }
}

bool PassiveGemm::reshape(const Case& shape) {
  const bool fits = shape.operation == shape_.operation && shape.ranks == shape_.ranks &&
                    block_elements(shape) <= block_elements_ &&
                    workspace_for(shape) <= workspace_bytes_;
  if (fits) shape_ = shape;
  return fits;
}

ferry_gemm_args PassiveGemm::args(int version, const void* own_a, const void* b, void* own_c,
                                  const ferry_tuning& tuning) const {
  ferry_gemm_args args = bare_args(shape_);
  args.a = shape_.sends_c() ? own_a : shards_[version];
  args.b = b;
  args.c = shape_.sends_c() ? c_ : own_c;
  args.tuning = &tuning;
  return args;
}

}  // namespace ferry::bench
