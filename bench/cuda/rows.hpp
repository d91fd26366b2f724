// The rows that need a Hopper GPU. Rank 0 has it to itself, and its peers are passive.
#pragma once

#include "bench/options.hpp"

namespace ferry::bench {

// Fused GEMMs against their floors and their peers, and the polling GEMM against cuBLAS.
void add_link_rows(const Options& options);

// What a call costs the CPU.
void add_call_rows(const Options& options);

// All-gather by engine: against bare copies, and beside cuBLAS.
void add_gather_rows(const Options& options);

// From a kernel, through a copy and its signal, back to that kernel.
void add_round_trip_rows(const Options& options);

// The no-fence global reduce, against the fenced form.
void add_global_reduce_rows(const Options& options);

}  // namespace ferry::bench
