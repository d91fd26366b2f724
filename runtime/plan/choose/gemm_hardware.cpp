#include "runtime/plan/choose/gemm_hardware.hpp"

#include <cmath>

#include "base/error.hpp"
#include "runtime/plan/names.hpp"

namespace ferry {
namespace {

constexpr double kUsualFp8Speedup = 2;   // as the vendors' peaks have it
constexpr int32_t kVendorMultiple = 16;  // see VendorGemm::has()

void require_type(const Fp8Abilities& abilities, ferry_dtype dtype, const char* name) {
  if (abilities.has(dtype)) return;
  std::string others;
  for (const ferry_dtype other : kEveryFp8) {
    if (abilities.has(other)) others += fmt::format(" {}", kElementNames[other]);
  }
  fail(FERRY_ERROR_UNSUPPORTED, "{} is {}, which a device of this world does not multiply; {}{}",
       name, kElementNames[dtype], others.empty() ? "it has no FP8 type" : "there are:", others);
}

double best_unit_flops(std::span<const GemmKernel> kernels) {
  double best = 0;
  for (const GemmKernel& kernel : kernels) best = std::max(best, kernel.flops / kernel.units);
  return best;
}

bool has_vendors_sizes(const GemmProblem& problem) {
  const auto is_odd = [](int64_t length) { return length % kVendorMultiple != 0; };
  for (int rank = 0; rank < problem.ranks; ++rank) {
    if (is_odd(problem.b_of(rank).columns) || std::ranges::any_of(problem.widths_of(rank), is_odd))
      return false;
  }
  return true;
}

void judge_vendor(const GemmProblem& problem, GemmChoice& gemms) {
  if (!gemms.has_vendor()) return;
  if (problem.a_span() == ScaleSpan::kOwner) {
    gemms.no_vendor = "it takes no scales that differ between the ranks' columns of A";
  } else if (!gemms.fp8.vendor_has({problem.a_dtype, problem.b_dtype, problem.c_dtype,
                                    problem.a_scaling, problem.b_scaling})) {
    gemms.no_vendor =
        fmt::format("it does not multiply {} scaled by {} and {} scaled by {} into {}",
                    kElementNames[problem.a_dtype], kScalingNames[problem.a_scaling],
                    kElementNames[problem.b_dtype], kScalingNames[problem.b_scaling],
                    kElementNames[problem.c_dtype]);
  }
  // cuBLAS wants dense block scales, which those of some of A's rows are not.
  const bool cuts_blocks = problem.a_scaling == FERRY_SCALING_BLOCKS && problem.ranks > 1;
  gemms.vendor_competes =
      gemms.vendor_competes && gemms.has_vendor() && !cuts_blocks && has_vendors_sizes(problem);
}

// Only 16 bits are measured, so both GEMMs are taken to gain what Ferry's best kernel does.
void use_fp8(const GemmProblem& problem, Hardware& hardware) {
  GemmChoice& gemms = hardware.gemms;
  require_type(gemms.fp8, problem.a_dtype, "a_dtype");
  require_type(gemms.fp8, problem.b_dtype, "b_dtype");
  judge_vendor(problem, gemms);

  const Fp8Loop loop = problem.fp8_loop();
  const double before = best_unit_flops(gemms.kernels);
  hardware.kernels = fp8_kernels(hardware.kernels, loop);
  gemms.kernels = fp8_kernels(gemms.kernels, loop);
  gemms.has_kernels =
      gemms.has_kernels && !gemms.kernels.empty() && gemms.fp8.has(loop, problem.swiglu);
  gemms.searches_details = gemms.searches_details && !gemms.kernels.empty();

  Rates& rates = hardware.rates;
  const double speedup =
      gemms.has_kernels ? best_unit_flops(gemms.kernels) / before : kUsualFp8Speedup;
  rates.gemm_flops *= speedup;
  rates.tile_seconds_per_k = gemms.has_kernels
                                 ? make_rates(1, 0, 0, gemms.kernels, 1).tile_seconds_per_k
                                 : rates.tile_seconds_per_k / speedup;
  rates.operand_bytes = 1;
}

}  // namespace

std::optional<Hardware> hardware_for_operands(const GemmProblem& problem,
                                              const Hardware& hardware) {
  if (!problem.is_scaled() && !problem.swiglu) return {};
  Hardware found = hardware;
  if (problem.is_scaled()) use_fp8(problem, found);
  const auto lacks = [&](const GemmKernel& kernel) { return problem.swiglu && !kernel.has_swiglu; };
  std::erase_if(found.kernels, lacks);
  std::erase_if(found.gemms.kernels, lacks);
  return found;
}

std::vector<GemmKernel> fp8_kernels(std::span<const GemmKernel> kernels, Fp8Loop loop) {
  std::vector<GemmKernel> found;
  for (GemmKernel kernel : kernels) {
    const GemmKernel::Fp8 fp8 = kernel.fp8[loop];
    if (fp8.flops == 0) continue;
    const auto as_long =
        static_cast<int32_t>(std::lround(kernel.extra_k * fp8.flops / kernel.flops));
    kernel.extra_k = fp8.extra_k != 0 ? fp8.extra_k : as_long;
    kernel.flops = fp8.flops;
    kernel.has_swiglu = fp8.has_swiglu;
    kernel.operand_bytes = 1;
    found.push_back(kernel);
  }
  return found;
}

}  // namespace ferry
