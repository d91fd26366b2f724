#include "bench/cuda/passive_gemm.hpp"

#include <algorithm>
#include <ferry/detail/portable.hpp>

namespace ferry::bench {
namespace {

// From one version to the next, so that each is aligned as a block of the heap is.
size_t version_stride(const Case& shape) { return round_up<size_t>(area(shape.moving()), 128); }

PassiveGemm::Needs needs_of(const Case& shape, const Variants& variants, int versions) {
  PassiveGemm::Needs needs;
  needs.add(shape, variants, versions);
  return needs;
}

}  // namespace

void PassiveGemm::Needs::add(Case shape, const Variants& variants, int versions) {
  heap_elements = std::max(heap_elements, version_stride(shape) * (shape.moves_a() ? versions : 1));
  workspace_bytes = std::max(workspace_bytes, shape.workspace_bytes());
  for (const Variant& variant : variants) {
    shape.tuning = variant.tuning;
    workspace_bytes = std::max(workspace_bytes, shape.workspace_bytes());
    kernel_queues |= issued_by_kernel(variant);
  }
}

PassiveGemm::PassiveGemm(const Case& shape, const Options& options, const std::string& settings,
                         int versions)
    : PassiveGemm(shape, options, settings, versions,
                  needs_of(shape, options.linked[shape.gemm], versions)) {}

PassiveGemm::PassiveGemm(const Case& shape, const Options& options, const std::string& settings,
                         int versions, const Needs& needs)
    : shape_(shape),
      versions_(versions),
      needs_(needs),
      world_({.ranks = shape.ranks,
              .backend = "cuda",
              .timeout_ms = options.timeout_ms,
              .device_heap_bytes = heap_for(needs.heap_elements * sizeof(uint16_t)),
              .workspace_bytes = needs.workspace_bytes,
              .settings = settings.c_str(),
              .passive_peers = 1,
              .kernel_queues = needs.kernel_queues}),
      heap_(world_.allocate<uint16_t>(needs.heap_elements)) {}

bool PassiveGemm::reshape(const Case& shape) {
  const Needs wanted = needs_of(shape, {}, versions_);
  const bool fits = shape.ranks == shape_.ranks && wanted.heap_elements <= needs_.heap_elements &&
                    wanted.workspace_bytes <= needs_.workspace_bytes;
  if (fits) shape_ = shape;
  return fits;
}

uint16_t* PassiveGemm::block(int rank, int version) const {
  return world_.on_rank(rank, heap_) + version * version_stride(shape_);
}

float* PassiveGemm::scales(int rank, int version) const {
  return reinterpret_cast<float*>(block(rank, version) + version_stride(shape_) / 2);
}

ferry_gemm_args PassiveGemm::args(int version, const void* own_a, const void* b, void* own_c,
                                  const ferry_tuning& tuning) const {
  return shape_.moves_a() ? shape_.gemm_args(0, block(0, version), b, own_c, &tuning)
                          : shape_.gemm_args(0, own_a, b, block(0), &tuning);
}

}  // namespace ferry::bench
