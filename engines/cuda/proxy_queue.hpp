// A kernel queue whose FIFO the proxy thread serves, with copies and memory operations on a stream.
//
// Nothing else uses that stream, so it waits for no other, and no capture draws it in. Kernels keep
// at most Request::kSlots requests unfinished, which bounds what the driver has to hold.
#pragma once

#include "engines/backend.hpp"
#include "engines/cuda/handles.hpp"
#include "engines/proxy/proxy.hpp"
#include "engines/proxy/request_reader.hpp"

namespace ferry::cuda {

std::unique_ptr<Proxy> make_proxy(CUcontext context, const Membership& membership);

class ProxyQueue final : Proxy::Client {
 public:
  // The context is current. The other arguments outlive the kernel queue.
  ProxyQueue(CUcontext context, const Membership& membership, Proxy& proxy, int peer,
             cudaStream_t stream);
  ProxyQueue(const ProxyQueue&) = delete;
  ~ProxyQueue();

  const KernelQueue* address() const { return kernel_queue_.get(); }

 private:
  Proxy::Activity pump() noexcept override;

  CUcontext context_;
  const Membership& membership_;
  Proxy& proxy_;
  int peer_;
  cudaStream_t stream_;
  SharedMemory slots_{sizeof(RequestSlots)};
  Pin pin_;
  std::unique_ptr<KernelQueue, Destroyer<cudaFree>> kernel_queue_;
  RequestReader reader_;
};

}  // namespace ferry::cuda
