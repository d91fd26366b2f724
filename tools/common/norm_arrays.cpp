#include "tools/common/norm_arrays.hpp"

namespace ferry {

size_t NormArrays::heap_bytes(ferry_dtype dtype, int64_t count, int64_t columns) {
  const size_t width = Elements::width_of(dtype);
  return 3 * heap_for(count * width) + heap_for(columns * width) +
         heap_for(count / columns * sizeof(float));
}

NormArrays::NormArrays(const WorldHandle& world, const ferry_norm& options,
                       const NormInputs& inputs)
    : world_(&world),
      args_(options),
      total_bytes_(inputs.residual.bytes().size()),
      normed_bytes_(options.quantize != 0 ? inputs.residual.size() : total_bytes_),
      scales_bytes_(options.quantize != 0 ? normed_bytes_ / inputs.weight.size() * sizeof(float)
                                          : 0),
      normed_(world.allocate(normed_bytes_)) {
  const auto upload = [&](const Elements& values) {
    void* copy = world.allocate(values.bytes().size());
    world.copy(copy, values.at(0), values.bytes().size());
    return copy;
  };
  args_.residual = upload(inputs.residual);
  args_.weight = upload(inputs.weight);
  args_.total = world.allocate(total_bytes_);
  if (scales_bytes_ > 0) args_.scales = world.allocate<float>(scales_bytes_ / sizeof(float));
}

void NormArrays::clear_outputs() const {
  const std::string ones(std::max(total_bytes_, scales_bytes_), '\xff');
  world_->copy(args_.total, ones.data(), total_bytes_);
  world_->copy(normed_, ones.data(), normed_bytes_);
  world_->copy(args_.scales, ones.data(), scales_bytes_);
}

NormOutputs NormArrays::read_outputs() const {
  const auto read = [&](const void* from, size_t bytes) {
    std::string values(bytes, '\0');
    world_->copy(values.data(), from, bytes);
    return values;
  };
  return {read(args_.total, total_bytes_), read(normed_, normed_bytes_),
          read(args_.scales, scales_bytes_)};
}

}  // namespace ferry
