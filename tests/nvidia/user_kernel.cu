// A user's kernel that calls every function of <ferry/device.hpp>, to be disassembled.
#include <ferry/device.hpp>

namespace device = ferry::device;

namespace {

template <typename T>
__device__ bool sum_over_blocks(void* state, T* values, uint32_t count) {
  return device::global_reduce(state, blockIdx.x, gridDim.x, values, count,
                               [](T a, T b) { return a + b; });
}

}  // namespace

__global__ void user_kernel(device::Handle handle, device::Signal signal, device::Shape shape,
                            int peer, uint32_t* words, double* sums, char* state) {
  // Each call that transfers is inlined whole, and the other overloads only lead to these two.
  bool good = device::put(handle, peer, 0, words, shape, signal) &&
              device::get(handle, peer, 0, words, shape.width) && device::quiet(handle, peer) &&
              device::signal(handle, peer, signal) && device::test(handle, signal) &&
              device::wait(handle, signal, peer) && !device::failed(handle);

  const int chunk = device::chunk_of_row(handle, device::chunk_count(handle));
  good = good && device::test_arrival(handle, chunk) && device::wait_arrival(handle, chunk) &&
         device::wait_rows(handle, device::rows_of_chunk(handle, chunk));
  device::barrier();
  device::before_tma_loads();
  device::after_tma_stores();
  if (device::is_last(words, gridDim.x)) good = good && device::trigger(handle, chunk);

  good = sum_over_blocks(state, words, 1) && good;
  good = sum_over_blocks(state + device::global_reduce_bytes<double>(gridDim.x), sums, 1) && good;
  if (device::is_leader()) *device::peer_pointer<bool>(handle, peer, 0, sizeof good) = good;
}
