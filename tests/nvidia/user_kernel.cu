// A user's kernels that call every function of <ferry/device.hpp>, to be disassembled. They are
// several, as the time of ptxas grows faster than a kernel's size.
#include <ferry/device.hpp>

namespace device = ferry::device;

namespace {

template <typename T>
__device__ bool sum_over_blocks(void* state, T* values, uint32_t count) {
  return device::global_reduce(state, blockIdx.x, gridDim.x, values, count,
                               [](T a, T b) { return a + b; });
}

}  // namespace

// Each call that transfers is inlined whole, and the other overloads only lead to these two.
__global__ void user_put(device::Handle handle, device::Signal signal, device::Shape shape,
                         int peer, bool* good) {
  *good = device::put(handle, peer, 0, good, shape, signal);
}

__global__ void user_get(device::Handle handle, size_t bytes, int peer, bool* good) {
  *good = device::get(handle, peer, 0, good, bytes) && device::quiet(handle, peer);
}

__global__ void user_signals(device::Handle handle, device::Signal signal, int peer, bool* good) {
  *good = device::signal(handle, peer, signal) && device::test(handle, signal) &&
          device::wait(handle, signal, peer) && !device::failed(handle);
}

__global__ void user_chunks(device::Handle handle, uint32_t* counter) {
  const int chunk = device::chunk_of_row(handle, device::chunk_count(handle));
  const bool good = device::test_arrival(handle, chunk) && device::wait_arrival(handle, chunk) &&
                    device::wait_rows(handle, device::rows_of_chunk(handle, chunk));
  device::barrier();
  device::before_tma_loads();
  device::after_tma_stores();
  if (device::is_last(counter, gridDim.x) && good) device::trigger(handle, chunk);
}

__global__ void user_sums(device::Handle handle, int peer, uint32_t* words, double* sums,
                          char* state) {
  bool good = sum_over_blocks(state, words, 1);
  good = sum_over_blocks(state + device::global_reduce_bytes<double>(gridDim.x), sums, 1) && good;
  if (device::is_leader()) *device::peer_pointer<bool>(handle, peer, 0, sizeof good) = good;
}
