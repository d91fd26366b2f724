// The MFMA GEMM, as host code sees it. Each function works on the thread's current device.
#pragma once

#include <hip/hip_runtime_api.h>

#include <span>
#include <string_view>

#include "kernels/common/gemm.hpp"
#include "kernels/rocm/queue_join.hpp"

namespace ferry::rocm {

// `architecture` is as "gfx942". Empty if this build has no kernel for it. Their `flops` are
// estimates from published peaks, not measurements.
std::span<const GemmKernel> gemm_kernels(std::string_view architecture);

// Loads and configures every GEMM kernel, so that no later launch waits for a running kernel.
hipError_t load_gemm_kernels();

// What this many workers need to split any tile along K.
size_t gemm_scratch_bytes(int workers);

struct GemmDevice {
  std::string_view architecture;
  int units;
  // Device memory that serves one launch at a time. Tiles whose parts do not fit are not split.
  std::span<std::byte> scratch;
};

// args.schedule has the tile of one of gemm_kernels(). A mover takes a compute unit, as a worker
// does.
//
// Any operands give the same bits. The fast loops need the rows of A and B to start on 16 bytes and
// to be less than 8 MiB apart, and n to be a multiple of 8 for B as [K, N]. That goes for every B,
// and every buffer that A is read from, the peers' too. An FP8 A is not read from peers.
//
// With args.leaves, the kernel ends only once the queues of `joins` have finished.
hipError_t launch_gemm(const GemmArgs& args, const GemmDevice& device, hipStream_t stream,
                       const Joins& joins = {});

}  // namespace ferry::rocm
