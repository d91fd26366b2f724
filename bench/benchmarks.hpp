#pragma once

#include <memory>

#include "bench/options.hpp"

namespace ferry::bench {

// AG-GEMM overlapped and serial, on any back end, timed by the host's clock.
void add_ag_gemm_rows(const Options& options);

// The link benchmark, against cuBLAS. Its rows may run for as long as the result is kept.
[[nodiscard]] std::shared_ptr<void> add_link_rows(const Options& options);

}  // namespace ferry::bench
