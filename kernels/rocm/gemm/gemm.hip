// The GEMM's kernels for 16 bits, and the launch of any.
#include "kernels/rocm/gemm.hpp"

#include <algorithm>

#include "kernels/rocm/gemm/estimates.hpp"
#include "kernels/rocm/gemm/kernel.hpp"
#include "kernels/rocm/launch.hpp"

namespace ferry::rocm {
namespace {

constexpr auto kKernels =
    for_each_variant([]<typename Variant>(Variant) { return &mfma_gemm<Variant>; });

// HIP 6.3 does not report this. An XCD of an MI300A, MI300X or MI325X has 38 compute units. Eight
// is right for an MI355X, and also keeps neighbours together where there are one, two or four.
int32_t guess_xcds(int units) {
  return units % 38 == 0 ? std::clamp(units / 38, 1, kMaxXcds) : kMaxXcds;
}

// Whether every piece is aligned, and a panel's offsets fit a window.
bool has_pieces(const InputBuffer& buffer, bool transposed) {
  return buffer.empty() ||
         (buffer.has_whole_vectors(transposed ? buffer.columns : 0) &&
          buffer.ld >= buffer.columns && buffer.pitch() < kOutside / kLongestSide);
}

int32_t most_steps(const GemmArgs& args) {
  for (int buffer = kFromGathered; buffer < args.ranks; ++buffer) {
    if (!has_pieces(buffer_of_a(args, buffer), false)) return 0;
  }
  const bool transposed = args.b_layout == FERRY_LAYOUT_KN;
  int64_t most = INT32_MAX;
  for (int pair = 0; pair < kMaxPairs; ++pair) {
    const InputBuffer b = buffer_of_b(args, pair);
    if (!has_pieces(b, transposed)) return 0;
    if (transposed && !b.empty()) most = std::min(most, kOutside / 2 / kStepK / b.pitch());
  }
  return static_cast<int32_t>(most);
}

// Null if the target has no main loop for the call's types and tile.
GemmFunction kernel_for(const GemmArgs& args, const Target& target) {
  const bool fp8 = is_fp8(args.input.dtype);
  const Terms terms = fp8 ? terms_of(args.fp8_loop()) : Terms::k16Bits;
  if (!has_loop(size_of(args.schedule), target.threads, terms, args.swiglu)) return nullptr;
  if (!fp8) {
    const size_t variant = variant_of(args);
    return variant < kKernels.size() ? kKernels[variant] : nullptr;
  }
  const auto has = [&](ferry_dtype dtype) {
    return std::ranges::count(target.fp8_types, dtype) > 0;
  };
  const bool suits = has(args.input.dtype) && has(args.b_dtype) &&
                     element_bytes(args.c_dtype) == 2 && args.b_layout == FERRY_LAYOUT_NK &&
                     !reads_peers(args);
  return suits ? fp8_kernel(terms, args.swiglu) : nullptr;
}

}  // namespace

std::span<const GemmKernel> gemm_kernels(std::string_view architecture) {
  constexpr std::string_view kBuilt = FERRY_ROCM_ARCHITECTURES;
  if (kBuilt.find(architecture) == kBuilt.npos) return {};
  return estimated_kernels(architecture);
}

hipError_t load_gemm_kernels() {
  const auto load = [](auto... kernels) { return load_kernels(kernels...); };
  const hipError_t status = std::apply(load, kKernels);
  return status != hipSuccess ? status : load_fp8_kernels();
}

size_t gemm_scratch_bytes(int workers) {
  return 2 * sizeof(float) * kLongestSide * kLongestSide * workers;
}

hipError_t launch_gemm(const GemmArgs& args, const GemmDevice& device, hipStream_t stream,
                       const Joins& joins) {
  const Schedule& s = args.schedule;
  if (gemm_kernels(device.architecture).empty()) return hipErrorInvalidValue;
  const Target& target = *target_of(device.architecture);
  const GemmFunction kernel = kernel_for(args, target);
  if (kernel == nullptr || args.workers < 1) return hipErrorInvalidValue;
  // Movers that fetch A are done before the last wave can start; those that send C are not.
  const int32_t wave = args.workers + (s.output_chunk_count == 0 ? args.movers.groups : 0);
  const size_t slots = device.scratch.size() / (sizeof(float) * s.tile_m * s.tile_n);
  const Split split =
      split_for(s, step_terms(element_bytes(args.input.dtype)), wave, static_cast<int64_t>(slots));
  const int32_t items = static_cast<int32_t>(tile_count(s)) + split.extra_items();
  const int32_t groups = std::clamp(items, args.leaves ? 1 : 0, args.workers) + args.movers.groups;
  if (groups == 0) return hipSuccess;
  return launch(
      kernel, groups, target.threads, stream,
      {args, batches_of(args, groups, split.first, items), split, joins, device.scratch.data(),
       std::min(guess_xcds(device.units), groups), most_steps(args)});
}

}  // namespace ferry::rocm
