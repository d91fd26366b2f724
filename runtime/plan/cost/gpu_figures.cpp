// docs/command-line.md gives the source of each figure.
#include "runtime/plan/cost/gpu_figures.hpp"

#include <array>
#include <string_view>

#include "kernels/cuda/estimates.hpp"
#include "kernels/rocm/gemm/estimates.hpp"

namespace ferry {
namespace {

constexpr double kHopperPeak = 989e12 / 132;

struct Family {
  GpuVendor vendor;
  uint32_t first_id, last_id;  // PCI device ids
  std::string_view name;       // for AMD, the architecture
  int units;
  double fabric_bytes_per_second;  // achieved
  double peak = 0;                 // NVIDIA's dense 16-bit flops for one unit
};

// The first match counts.
constexpr std::array<Family, 10> kFamilies{{
    {GpuVendor::kAmd, 0x7408, 0x7408, "gfx90a", 110, 37.5e9},
    {GpuVendor::kAmd, 0x740C, 0x7410, "gfx90a", 104, 37.5e9},
    {GpuVendor::kAmd, 0x74A1, 0x74BF, "gfx942", 304, 48e9},
    {GpuVendor::kAmd, 0x74A0, 0x74A0, "gfx942", 228, 96e9},
    {GpuVendor::kAmd, 0x75A0, 0x75BF, "gfx950", 256, 61e9},
    {GpuVendor::kNvidia, 0x1DB0, 0x1DFF, "Volta", 80, 112e9, 125e12 / 80},
    {GpuVendor::kNvidia, 0x20B0, 0x20FF, "Ampere", 108, 225e9, 312e12 / 108},
    {GpuVendor::kNvidia, 0x2331, 0x2331, "Hopper PCIe", 114, 225e9, 756e12 / 114},
    {GpuVendor::kNvidia, 0x2300, 0x237F, "Hopper", 132, 340e9, kHopperPeak},
    {GpuVendor::kNvidia, 0x2900, 0x29FF, "Blackwell", 148, 675e9, 2250e12 / 148},
}};

GpuFigures figures_of(const Family& family, int units) {
  if (family.vendor == GpuVendor::kAmd) {
    const auto kernels = rocm::estimated_kernels(family.name);
    return {
        std::string(family.name),       units, {kernels.begin(), kernels.end()}, 4.8e-6, 4e-6, 8e-6,
        family.fabric_bytes_per_second, true};
  }
  GpuFigures figures{std::string(family.name),       units, {}, 4e-6, 2e-6, 6e-6,
                     family.fabric_bytes_per_second, false};
  for (GemmKernel kernel : cuda::kKernels) {
    kernel.flops *= family.peak / kHopperPeak;
    for (GemmKernel::Fp8& fp8 : kernel.fp8) fp8.flops *= family.peak / kHopperPeak;
    figures.kernels.push_back(kernel);
  }
  return figures;
}

}  // namespace

std::optional<GpuFigures> figures_for(const Gpu& gpu) {
  for (const Family& family : kFamilies) {
    // KFD's architecture comes first: it covers parts and virtual functions that have other ids.
    const bool matches = gpu.gfx_version
                             ? gfx_name(*gpu.gfx_version) == family.name
                             : gpu.device_id >= family.first_id && gpu.device_id <= family.last_id;
    if (family.vendor == gpu.vendor && matches) {
      return figures_of(family, gpu.compute_units.value_or(family.units));
    }
  }
  return std::nullopt;
}

GpuFigures default_figures() {
  const Family& hopper = kFamilies[8];
  static_assert(kFamilies[8].name == "Hopper");
  return figures_of(hopper, hopper.units);
}

}  // namespace ferry
