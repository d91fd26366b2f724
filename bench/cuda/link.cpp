// The rows of the link benchmark. The floor is the longer of the bare copies and cuBLAS alone.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "bench/benchmarks.hpp"
#include "bench/cuda/link_case.hpp"

namespace ferry::bench {
namespace {

// Describes the GPU in the report's header. Returns why it cannot run the benchmark, or nothing.
std::string describe_gpu() {
  cudaDeviceProp gpu{};
  if (const cudaError_t error = cudaGetDeviceProperties(&gpu, 0); error != cudaSuccess) {
    return fmt::format("no CUDA device: {}", cudaGetErrorString(error));
  }
  if (gpu.major != 9) return fmt::format("{} is not a Hopper GPU", gpu.name);
  int driver = 0;
  int runtime = 0;
  std::array<int, 3> cublas{};
  cudaDriverGetVersion(&driver);
  cudaRuntimeGetVersion(&runtime);
  cublasGetProperty(MAJOR_VERSION, cublas.data());
  cublasGetProperty(MINOR_VERSION, &cublas[1]);
  cublasGetProperty(PATCH_LEVEL, &cublas[2]);
  const auto dotted = [](int v) { return fmt::format("{}.{}", v / 1000, v % 1000 / 10); };
  benchmark::AddCustomContext("gpu", fmt::format("{}, {} SMs, {} copy engines", gpu.name,
                                                 gpu.multiProcessorCount, gpu.asyncEngineCount));
  benchmark::AddCustomContext(
      "cuda", fmt::format("driver {}, runtime {}", dotted(driver), dotted(runtime)));
  benchmark::AddCustomContext("cublas", fmt::format("{}.{}.{}", cublas[0], cublas[1], cublas[2]));
  benchmark::AddCustomContext("link", "one GPU, with passive peers in pinned host memory");
  return "";
}

class LinkRows {
 public:
  explicit LinkRows(int samples) : samples_(samples) {}

  double measure(benchmark::State& state, const Case& shape, const Variant& variant) {
    // Only one case is set up at a time, and a failure does not leave it for the next row.
    std::unique_ptr<LinkCase> link = std::move(current_);
    if (link != nullptr && link->shape().name != shape.name) link.reset();
    if (link == nullptr) link = std::make_unique<LinkCase>(shape);
    const LinkResult result = link->measure(variant, samples_);
    current_ = std::move(link);

    const Baselines& baselines = result.baselines;
    const double time = result.overlapped.median();
    const double floor = std::max(baselines.copies.median(), baselines.cublas.median());
    const Figures figures{{"over_floor", time / floor},
                          {"over_serial", time / baselines.serial.median()},
                          {"gemm_over_cublas", result.gemm.median() / baselines.cublas.median()}};
    rows_[variant.suffix][shape.name] = {time, figures};
    state.counters.insert(figures.begin(), figures.end());
    state.counters.insert(
        {{"copies_us", baselines.copies.median()},
         {"cublas_us", baselines.cublas.median()},
         {"serial_us", baselines.serial.median()},
         {"transfer_us", result.transfer.median()},
         {"gemm_us", result.gemm.median()},
         {"spread_pct", result.overlapped.spread()},
         {"workspace_over_a", static_cast<double>(result.workspace_bytes) /
                                  static_cast<double>(shape.m * shape.k * sizeof(uint16_t))},
         {"chunks", result.plan.chunks}});
    state.SetLabel(describe(result.plan));
    return time;
  }

  // Over the cases that have run and were right.
  double summarise(benchmark::State& state, const Variant& variant) {
    const auto& rows = rows_[variant.suffix];
    if (rows.empty()) {
      state.SetLabel("skipped: no case has a result");
      return 0;
    }
    const double power = 1 / static_cast<double>(rows.size());
    double time = 1;
    double worst = 0;
    for (const auto& [name, row] : rows) {
      time *= std::pow(row.time, power);
      worst = std::max(worst, row.figures.at("over_serial"));
      for (const auto& [figure, value] : row.figures) {
        state.counters.try_emplace(figure, 1).first->second.value *= std::pow(value, power);
      }
    }
    state.counters["worst_over_serial"] = worst;
    state.counters["cases"] = static_cast<double>(rows.size());
    return time;
  }

 private:
  using Figures = std::map<std::string, double>;
  struct Row {
    double time;
    Figures figures;
  };

  int samples_;
  std::unique_ptr<LinkCase> current_;
  std::map<std::string, std::map<std::string, Row>> rows_;  // by variant, then by case
};

}  // namespace

std::shared_ptr<void> add_link_rows(const Options& options) {
  if (const std::string obstacle = describe_gpu(); !obstacle.empty()) {
    add_skipped_row("link", obstacle);
    return nullptr;
  }
  auto owner = std::make_shared<LinkRows>(options.samples);
  LinkRows& rows = *owner;
  for (const Case& shape : options.cases) {
    for (const Variant& variant : options.variants) {
      add_row("link/" + shape.name + variant.suffix,
              [&](benchmark::State& state) { return rows.measure(state, shape, variant); });
    }
  }
  for (const Variant& variant : options.variants) {
    add_row("link/geomean" + variant.suffix,
            [&](benchmark::State& state) { return rows.summarise(state, variant); });
  }
  return owner;
}

}  // namespace ferry::bench
