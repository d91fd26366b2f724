// Owners of CUDA objects. A failed call is thrown.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>

namespace ferry::bench {

void check(cudaError_t error, const char* caller = __builtin_FUNCTION());

template <typename T>
using DeviceArray = std::unique_ptr<T, cudaError_t (*)(void*)>;

template <typename T>
DeviceArray<T> allocate(size_t count) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  return {static_cast<T*>(memory), cudaFree};
}

using Graph = std::shared_ptr<CUgraphExec_st>;

class Stream {
 public:
  Stream();

  cudaStream_t get() const { return stream_.get(); }
  void synchronize() const { check(cudaStreamSynchronize(get())); }
  Graph capture(const std::function<void()>& enqueue) const;
  // Microseconds between two events round one replay. The stream is idle at the first event, so
  // the time includes whatever the launch keeps the GPU waiting for.
  double time(const Graph& graph) const;

 private:
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<CUevent_st> start_, stop_;
};

}  // namespace ferry::bench
