#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include "bench/cuda/torch_peer.hpp"
#include "bench/rows/rows.hpp"

namespace ferry::bench {
namespace {

// Describes the GPU in the report's header. Returns why it cannot run the benchmarks, or nothing.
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

}  // namespace

void add_cuda_rows(const Options& options) {
  if (const std::string obstacle = describe_gpu(); !obstacle.empty()) {
    skip_cuda_rows(obstacle);
    return;
  }
  benchmark::AddCustomContext(
      "node", fmt::format("a simulation: 1/{} of each engine copy crosses", options.node_links));
  std::shared_ptr<TorchPeer> torch;
  if (!options.torch_script.empty()) {
    torch = std::make_shared<TorchPeer>(options.torch_script);
    benchmark::AddCustomContext("torch", torch->version());
  }
  add_link_rows(options, torch);
  add_alone_rows(options, torch);
  add_call_rows(options);
  add_gather_rows(options);
  add_round_trip_rows(options);
  add_global_reduce_rows(options);
  add_late_rows(options);
}

}  // namespace ferry::bench
