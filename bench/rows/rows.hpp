// The rows keep references into `options`.
#pragma once

#include <memory>

#include "bench/options.hpp"

namespace ferry::bench {

class TorchPeer;  // null unless PyTorch contends

// Small fused GEMMs with passive peers, on any back end, timed by the host's clock.
void add_gemm_rows(const Options& options);

// Single copies by engines and by compute units, on any back end.
void add_copy_rows(const Options& options);

// Each fused GEMM by each mover, among thread ranks on any back end.
void add_fused_rows(const Options& options);

// Each collective at each size, among thread ranks on any back end.
void add_collective_rows(const Options& options);

// All that need a Hopper GPU, or else a skipped row for each kind.
void add_cuda_rows(const Options& options);

// Those kinds. Rank 0 has the GPU to itself, and its peers are passive.
void add_link_rows(const Options& options, const std::shared_ptr<TorchPeer>& torch);
void add_alone_rows(const Options& options, const std::shared_ptr<TorchPeer>& torch);
void add_call_rows(const Options& options);
void add_gather_rows(const Options& options);
void add_round_trip_rows(const Options& options);
void add_global_reduce_rows(const Options& options);

// One more kind, whose ranks are threads that share the GPU.
void add_late_rows(const Options& options);

inline void skip_cuda_rows(const std::string& reason) {
  for (const char* name : {"link/geomean", "node/geomean", "alone/geomean", "call", "gather",
                           "round-trip", "global-reduce", "late"}) {
    add_skipped_row(name, reason);
  }
}

}  // namespace ferry::bench
