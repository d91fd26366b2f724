// A norm's arrays in one rank's heap.
#pragma once

#include "tools/common/norm_reference.hpp"
#include "tools/common/world_handle.hpp"

namespace ferry {

class NormArrays {
 public:
  // What it takes of the heap, for `count` elements of `dtype`.
  static size_t heap_bytes(ferry_dtype dtype, int64_t count, int64_t columns);

  // Collective. It copies the inputs there. Of `options` it reads no pointer.
  NormArrays(const WorldHandle& world, const ferry_norm& options, const NormInputs& inputs);

  const ferry_norm& args() const { return args_; }
  void* normed() const { return normed_; }

  void clear_outputs() const;
  NormOutputs read_outputs() const;

 private:
  const WorldHandle* world_;
  ferry_norm args_;
  size_t total_bytes_, normed_bytes_, scales_bytes_;
  void* normed_;
};

}  // namespace ferry
