#include "engines/cuda/probe.hpp"

#include <vector>

#include "kernels/cuda/filler.hpp"

namespace ferry::cuda {
namespace {

constexpr size_t kDeviceBytes = 1 << 16;
constexpr uint64_t kFillTimeoutNs = 500'000'000;

}  // namespace

Probe::Probe(CUcontext context, int multiprocessors, cudaStream_t stream)
    : multiprocessors_(multiprocessors),
      stream_(stream),
      on_device_(nullptr, {context}),
      on_host_(sizeof(FillerOnHost)),
      pin_(pin_memory(context, on_host_)) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, kDeviceBytes), "allocate memory for its carrier test");
  on_device_.reset(memory);
  check(load_filler_kernel(), "load Ferry's kernels");
  auto* half = static_cast<std::byte*>(memory) + kDeviceBytes / 2;
  for (const uint64_t width : {4096, 4094, 7}) {
    for (const uint64_t pitch : {width, 2 * width}) {
      copy_async({half + width % 16, memory, width, 2, pitch, pitch}, stream);
    }
  }
  check(cudaStreamSynchronize(stream), "copy within the device");
}

ferry_carrier Probe::run(const StreamQueue& queue, std::span<const Copy> copies) {
  auto* device = static_cast<FillerOnDevice*>(on_device_.get());
  auto* host = reinterpret_cast<FillerOnHost*>(on_host_.data());
  std::vector<Command> commands(copies.begin(), copies.end());
  commands.emplace_back(Signal{&device->landed, 1});
  // Once on an idle device first, as the first copy of its kind may set things up.
  queue.enqueue(commands);
  queue.synchronize();

  *host = {};
  check(cudaMemsetAsync(device, 0, sizeof *device, stream_), "start a carrier test");
  check(
      launch_filler(device, reinterpret_cast<FillerOnHost*>(pin_.get()), multiprocessors_, stream_),
      "start a carrier test");
  const uint64_t deadline = now_ticks() + kFillTimeoutNs;
  for (uint32_t polls = 0; load_relaxed(&host->full) == 0 && now_ticks() < deadline; ++polls) {
    relax(polls);
  }
  if (load_relaxed(&host->full) != 0) queue.enqueue(commands);
  store_relaxed(&host->issued, 1U);
  check(cudaStreamSynchronize(stream_), "finish a carrier test");
  queue.synchronize();
  return host->saw_landing != 0 ? FERRY_CARRIER_ENGINE : FERRY_CARRIER_CU;
}

}  // namespace ferry::cuda
