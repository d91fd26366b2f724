// Small kernels that keep measurements fair.
#pragma once

#include "bench/cuda/runtime.hpp"

namespace ferry::bench {

// Holds streams while the host fills them, so that they start together and never wait for a launch.
// The host alone writes the word, and the kernels that hold the streams poll it.
class StreamHold {
 public:
  StreamHold();

  // Loads the kernel on the current device. Do this while no kernel waits for the host.
  static void load();
  // Until release(), or for a quarter of a second. Any thread may call it.
  void hold(const Stream& stream) const;
  void release();

 private:
  DeviceArray<uint32_t> releases_;
};

// Enqueues a measurement of the SMs' clock, which takes 20 us.
void read_megahertz(double* pinned, const Stream& stream);

}  // namespace ferry::bench
