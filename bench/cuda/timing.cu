#include <atomic>

#include "bench/cuda/clock.cuh"
#include "bench/cuda/timing.hpp"

namespace ferry::bench {
namespace {

__global__ void hold_kernel(const volatile uint32_t* releases, uint32_t so_far) {
  const uint64_t deadline = nanoseconds() + 250'000'000;
  while (*releases == so_far && nanoseconds() < deadline) {
  }
}

__global__ void clock_kernel(double* megahertz) {
  const Instant start = Instant::next();
  Instant now = start;
  while (now.ns - start.ns < 20'000) now = Instant::next();
  *megahertz = now.megahertz_since(start);
}

}  // namespace

StreamHold::StreamHold() : releases_(allocate_pinned<uint32_t>(1)) { *releases_ = 0; }

void StreamHold::load() {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, hold_kernel));
}

void StreamHold::hold(const Stream& stream) const {
  hold_kernel<<<1, 1, 0, stream.get()>>>(releases_.get(), *releases_);
  check(cudaGetLastError());
}

void StreamHold::release() { ++std::atomic_ref(*releases_); }

void read_megahertz(double* pinned, const Stream& stream) {
  clock_kernel<<<1, 1, 0, stream.get()>>>(pinned);
  check(cudaGetLastError());
}

}  // namespace ferry::bench
