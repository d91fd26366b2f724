// The GEMM's variants, and the choice among them.
#include "kernels/rocm/gemm.hpp"

#include <algorithm>

#include "kernels/rocm/gemm/estimates.hpp"
#include "kernels/rocm/gemm/kernel.hpp"

namespace ferry::rocm {
namespace {

using Kernel = void (*)(GemmArgs, int32_t, int32_t);

struct Variant {
  int32_t tile_m, tile_n;
  ferry_dtype dtype;
  ferry_layout layout;
  bool (*suits_wide)(const GemmArgs&);
  Kernel wide, narrow;
};

template <typename Shape, ferry_dtype Type, ferry_layout Layout>
constexpr Variant variant() noexcept {
  return {Shape::kRows,
          Shape::kColumns,
          Type,
          Layout,
          suits_wide_gemm<Shape, Type, Layout>,
          wide_gemm<Shape, Type, Layout>,
          narrow_gemm<Type, Layout>};
}

const Variant kVariants[] = {
    variant<LargeTile, FERRY_BF16, FERRY_LAYOUT_NK>(),
    variant<LargeTile, FERRY_BF16, FERRY_LAYOUT_KN>(),
    variant<LargeTile, FERRY_F16, FERRY_LAYOUT_NK>(),
    variant<LargeTile, FERRY_F16, FERRY_LAYOUT_KN>(),
    variant<SmallTile, FERRY_BF16, FERRY_LAYOUT_NK>(),
    variant<SmallTile, FERRY_BF16, FERRY_LAYOUT_KN>(),
    variant<SmallTile, FERRY_F16, FERRY_LAYOUT_NK>(),
    variant<SmallTile, FERRY_F16, FERRY_LAYOUT_KN>(),
    variant<TinyTile, FERRY_BF16, FERRY_LAYOUT_NK>(),
    variant<TinyTile, FERRY_BF16, FERRY_LAYOUT_KN>(),
    variant<TinyTile, FERRY_F16, FERRY_LAYOUT_NK>(),
    variant<TinyTile, FERRY_F16, FERRY_LAYOUT_KN>(),
};

template <typename Shape>
constexpr bool has_tile(const GemmKernel& kernel) {
  return kernel.tile_m == Shape::kRows && kernel.tile_n == Shape::kColumns;
}
static_assert(has_tile<LargeTile>(kTargets[0].kernels[0]) &&
              has_tile<SmallTile>(kTargets[0].kernels[1]) &&
              has_tile<TinyTile>(kTargets[0].kernels[2]));

// HIP 6.3 does not report this. An XCD of an MI300A, MI300X or MI325X has 38 compute units. Eight
// is right for an MI355X, and also keeps neighbours together where there are one, two or four.
int32_t guess_xcds(int compute_units) { return compute_units % 38 == 0 ? compute_units / 38 : 8; }

}  // namespace

std::span<const GemmKernel> gemm_kernels(std::string_view architecture) {
  constexpr std::string_view kBuilt = FERRY_ROCM_ARCHITECTURES;
  if (kBuilt.find(architecture) == kBuilt.npos) return {};
  return estimated_kernels(architecture);
}

hipError_t load_gemm_kernels() {
  for (const Variant& each : kVariants) {
    for (const Kernel kernel : {each.wide, each.narrow}) {
      hipFuncAttributes attributes;
      const hipError_t error =
          hipFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel));
      if (error != hipSuccess) return error;
    }
  }
  return hipSuccess;
}

hipError_t launch_gemm(const GemmArgs& args, hipStream_t stream) {
  const Variant* const chosen =
      std::find_if(std::begin(kVariants), std::end(kVariants), [&](const Variant& each) {
        return each.tile_m == args.schedule.tile_m && each.tile_n == args.schedule.tile_n &&
               each.dtype == args.dtype && each.layout == args.b_layout;
      });
  if (chosen == std::end(kVariants) || args.workers < 1) return hipErrorInvalidValue;
  auto workers = static_cast<int32_t>(std::min<int64_t>(args.workers, tile_count(args.schedule)));
  const int32_t groups = workers + args.movers.groups;
  if (groups == 0) return hipSuccess;

  int device = 0;
  int compute_units = 0;
  hipError_t error = hipGetDevice(&device);
  if (error != hipSuccess) return error;
  error = hipDeviceGetAttribute(&compute_units, hipDeviceAttributeMultiprocessorCount, device);
  if (error != hipSuccess) return error;
  int32_t xcds = guess_xcds(compute_units);

  const Kernel kernel = chosen->suits_wide(args) ? chosen->wide : chosen->narrow;
  void* parameters[] = {const_cast<GemmArgs*>(&args), &workers, &xcds};
  return hipLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(groups), dim3(kGemmThreads),
                         parameters, 0, stream);
}

}  // namespace ferry::rocm
