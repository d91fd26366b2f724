#include "runtime/execute/vendor_fallback.hpp"

#include "base/digest.hpp"
#include "runtime/plan/choose/gemm_hardware.hpp"
#include "runtime/plan/gemm_planner.hpp"

namespace ferry {
namespace {

struct FallbackKey {
  int32_t m, n, k;
  Fp8Loop loop;
  int units;

  bool operator==(const FallbackKey&) const = default;
};

ferry_scaling scaling_of(const Scales& scales, ScaleSpan span) {
  if (span == ScaleSpan::kBlock) return FERRY_SCALING_BLOCKS;
  return scales.row_stride == 0 ? FERRY_SCALING_TENSOR : FERRY_SCALING_ROWS;
}

// A caller's stride of 0 can make it another kind than the plan's.
std::string objection_to(VendorGemm& vendor, const Multiplication& call) {
  if (!vendor.has({call.a.dtype, call.b.dtype, call.c.dtype, scaling_of(call.a_scales, call.a_span),
                   scaling_of(call.b_scales, call.b_span)})) {
    return vendor.name() + " takes no row scales with a stride of 0";
  }
  return vendor.objection(call);
}

}  // namespace

std::optional<GemmArgs> fallback_for_vendor(World& world, const Multiplication& call) {
  if (!is_fp8(call.a.dtype)) return {};
  const std::string objection = objection_to(world.gemms->vendor(), call);
  if (objection.empty()) return {};

  const FallbackKey key{static_cast<int32_t>(call.m), static_cast<int32_t>(call.n),
                        static_cast<int32_t>(call.k),
                        fp8_loop_for(call.a_span, call.b_span, call.fast_accumulation),
                        world.peer_queues->gemm_units(true)};
  Digest tag;
  tag.add(key.m, key.n, key.k);
  const auto plan = world.plans.get(key, tag.value(), 0, [&] {
    const std::vector<GemmKernel> kernels = fp8_kernels(world.device.traits().kernels, key.loop);
    if (kernels.empty()) {
      fail(FERRY_ERROR_UNSUPPORTED, "{}, and Ferry has no kernel for this call", objection);
    }
    return CachedPlan{plan_lone_gemm(key.m, key.n, key.k, kernels, key.units)};
  });
  return GemmArgs{.input = call.a,
                  .gathered = {.dtype = call.a.dtype},
                  .pairs = {Pair::of(call.b, call.c, call.bias)},
                  .b_dtype = call.b.dtype,
                  .c_dtype = call.c.dtype,
                  .scale = call.scale,
                  .b_layout = call.b_layout,
                  .workers = plan->workers,
                  .watch = world.watch(),
                  .schedule = *plan->ranks.front().tiled_gemm()->schedule,
                  .ranks = 1,
                  .a_scales = call.a_scales,
                  .b_scales = {call.b_scales},
                  .a_span = call.a_span,
                  .b_span = call.b_span,
                  .fast_accumulation = call.fast_accumulation};
}

}  // namespace ferry
