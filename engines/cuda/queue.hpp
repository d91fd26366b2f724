// A queue as a CUDA stream: copies are memcpys, and signals are stream memory operations.
//
// Events tie it to the caller's stream. A Wait is a one-thread kernel, which has a deadline. A Wait
// on a gate is a stream memory operation, which has none and which CUDA's scheduler cannot see: it
// blocks its hardware queue, so it is enqueued only after the kernels that open the gate.
// The caller makes the context current.
#pragma once

#include "engines/backend.hpp"
#include "engines/cuda/handles.hpp"
#include "engines/cuda/proxy_queue.hpp"

namespace ferry::cuda {

void copy_async(const Copy& copy, cudaStream_t stream);
void enqueue_commands(const Watch& watch, std::span<const Command> commands, cudaStream_t stream);

class StreamQueue final : public Queue {
 public:
  StreamQueue(CUcontext context, const Watch& watch, int peer);

  int peer() const override { return peer_; }
  std::string description() const override { return "CUDA stream; the driver picks the engine"; }

  std::weak_ptr<CUstream_st> stream() const { return stream_; }
  void wait_for(cudaEvent_t event) const;
  void enqueue(std::span<const Command> commands) const;
  void join_into(cudaStream_t stream) const;
  void synchronize() const;
  const KernelQueue* open_kernel_queue(CUcontext context, const Membership& membership,
                                       Proxy& proxy);

 private:
  Watch watch_;
  int peer_;
  std::shared_ptr<CUstream_st> stream_;
  OwnedEvent done_;
  std::unique_ptr<ProxyQueue> kernel_queue_;
};

}  // namespace ferry::cuda
