#include "runtime/execute/norm_call.hpp"

#include <cmath>

#include "base/digest.hpp"
#include "runtime/api/guard.hpp"
#include "runtime/execute/bound_plan.hpp"

namespace ferry {
namespace {

struct DenseArray : NamedFootprint {
  void* data = nullptr;  // the device's address

  Buffer buffer() const { return {.data = data, .name = name}; }
};

DenseArray read_dense(const World& world, const void* given, ferry_dtype dtype, int64_t length,
                      const char* name) {
  DenseArray array{{name}};
  if (length == 0) return array;
  require_aligned(given, element_bytes(dtype), name);
  array.data = world.resolve(given, length * element_bytes(dtype), name);
  array.footprint = footprint_of({array.data, length, dtype}, 1, length);
  return array;
}

}  // namespace

ferry_dtype normed_dtype(const ferry_norm* given, ferry_dtype dtype) {
  const ferry_norm norm = read_struct(given, "norm");
  if (!std::isfinite(norm.eps) || norm.eps < 0) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "eps is {}; it must be finite and not negative", norm.eps);
  }
  if (norm.quantize == 0) {
    if (norm.scales == nullptr) return dtype;
    fail(FERRY_ERROR_INVALID_ARGUMENT, "scales is given, but quantize names no FP8 type");
  }
  if (norm.quantize < FERRY_E4M3FN || norm.quantize > FERRY_E5M2) {
    fail(FERRY_ERROR_INVALID_ARGUMENT,
         "quantize is {}; it must be 0, FERRY_E4M3FN, FERRY_E4M3FNUZ or FERRY_E5M2", norm.quantize);
  }
  return static_cast<ferry_dtype>(norm.quantize);
}

void bind_norm(const World& world, const ferry_norm* given, ferry_dtype dtype, const Rect& whole,
               const Buffer& normed, std::initializer_list<NamedFootprint> inputs,
               BoundPlan& bound) {
  if (world.roster.nodes.several()) {
    fail(FERRY_ERROR_UNSUPPORTED, "a norm does not work across nodes");
  }
  if (world.roster.passive_peers) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "a norm cannot have passive peers: they normalise nothing");
  }
  const ferry_norm norm = read_struct(given, "norm");
  const int64_t scaled = norm.quantize != 0 ? whole.rows : 0;
  if (scaled > 0 && whole.columns == 0) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "quantize is set, but rows of no elements have no scale");
  }
  const DenseArray residual = read_dense(world, norm.residual, dtype, whole.area(), "residual");
  const DenseArray weight =
      read_dense(world, norm.weight, dtype, whole.rows > 0 ? whole.columns : 0, "weight");
  const DenseArray total = read_dense(world, norm.total, dtype, whole.area(), "total");
  const DenseArray scales = read_dense(world, norm.scales, FERRY_F32, scaled, "scales");

  const NamedFootprint output{normed.name, bound.results.result};
  for (const DenseArray& other : {residual, weight, total, scales}) require_apart(output, other);
  for (const DenseArray& other : {residual, weight, total}) require_apart(scales, other);
  require_apart(total, weight);
  if (total.data != residual.data) require_apart(total, residual);
  for (const NamedFootprint& input : inputs) {
    require_apart(total, input);
    require_apart(scales, input);
  }

  bound.results.others[0] = total.footprint;
  bound.results.others[1] = scales.footprint;
  bound.buffers.insert(bound.buffers.end(), {{residual.buffer(), total.buffer()},
                                             {{}, {normed.data, normed.ld, {}, normed.name}},
                                             {{}, scales.buffer()}});
  Digest digest;
  digest.add(std::bit_cast<uint32_t>(norm.eps), norm.unit_offset != 0, norm.quantize);
  bound.norm = {weight.data, norm.eps, norm.unit_offset != 0, digest.folded() | 1};
}

RowNorm arguments_of_norm(const Sum& sum, int64_t row, const Addresses& addresses,
                          const NormParameters& given) {
  const auto view = [&](const Place& place) { return addresses.view(place, row, 0); };
  const Norm& norm = sum.norm;
  const MatrixView total = view(sum.to.place), normed = view(norm.normed);
  return {.dtype = total.dtype,
          .normed_dtype = normed.dtype,
          .columns = static_cast<int32_t>(sum.to.rect.columns),
          .eps = given.eps,
          .weight_offset = given.unit_offset ? 1.0F : -0.0F,
          .residual = view(norm.residual).at(0),
          .weight = static_cast<const std::byte*>(given.weight),
          .total = total.at(0),
          .normed = normed.at(0),
          .normed_pitch = normed.pitch(),
          .scales = norm.scales ? static_cast<float*>(view(norm.scales).data) : nullptr};
}

}  // namespace ferry
