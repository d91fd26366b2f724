#include "bench/cuda/passive_gemm.hpp"

#include <algorithm>

namespace ferry::bench {

PassiveGemm::PassiveGemm(const Case& shape, const Options& options, const std::string& settings,
                         int versions)
    : shape_(shape),
      workspace_bytes_(shape.workspace_bytes()),
      block_elements_(area(shape.moving())),
      blocks_(shape.moves_a() ? versions : 1),
      world_(
          {.ranks = shape.ranks,
           .backend = "cuda",
           .timeout_ms = options.timeout_ms,
           .device_heap_bytes = blocks_.size() * heap_for(block_elements_ * sizeof(uint16_t)),
           .workspace_bytes = workspace_bytes_,
           .settings = settings.c_str(),
           .passive_peers = 1,
           .kernel_queues = std::ranges::any_of(options.passive[shape.gemm], issued_by_kernel)}) {
  for (uint16_t*& block : blocks_) block = world_.allocate<uint16_t>(block_elements_);
}

bool PassiveGemm::reshape(const Case& shape) {
  const bool fits = shape.gemm == shape_.gemm && shape.ranks == shape_.ranks &&
                    area(shape.moving()) <= block_elements_ &&
                    shape.workspace_bytes() <= workspace_bytes_;
  if (fits) shape_ = shape;
  return fits;
}

ferry_gemm_args PassiveGemm::args(int version, const void* own_a, const void* b, void* own_c,
                                  const ferry_tuning& tuning) const {
  return shape_.moves_a() ? shape_.gemm_args(0, blocks_[version], b, own_c, &tuning)
                          : shape_.gemm_args(0, own_a, b, blocks_[0], &tuning);
}

}  // namespace ferry::bench
