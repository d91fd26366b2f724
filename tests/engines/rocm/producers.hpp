// A kernel in which whole waves post to one kernel queue.
#pragma once

#include <hip/hip_runtime_api.h>

#include "ferry/detail/kernel_queue.hpp"

namespace ferry::rocm {

struct Producers {
  static constexpr int kWave = 64;
  static constexpr size_t kSlotBytes = 32;

  // Put n is from slot n to slot n. It is a bare signal, one row, a sub-window, or a packet a row.
  FERRY_HD Transfer put(uint32_t n) const {
    const uint32_t kind = n % 5, pitch = kind == 3 ? 8 : 7;
    const uint32_t width = kind == 0 ? 0 : kind < 3 ? 1 + n % 31 : 1 + n % 6;
    return {to + n * kSlotBytes,
            from + n * kSlotBytes,
            width,
            kind < 3 ? 1U : 3U,
            pitch,
            pitch,
            n % 2 == 0 ? signals + n : nullptr,
            n + 1};
  }

  Watch watch;
  int peer;
  int puts_each;
  uint8_t* to;
  const uint8_t* from;
  uint32_t* signals;
  uint32_t* verdicts;  // by thread: 1 if its last put had landed when its quiet() returned
};

hipError_t launch_producers(const Producers& producers, int waves, hipStream_t stream);

}  // namespace ferry::rocm
