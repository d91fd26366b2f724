// How much copies slow Ferry's GEMM beside them: by an engine, and by compute units.
#pragma once

#include "bench/rows/copy/peer_copier.hpp"

namespace ferry::bench {

void add_beside_rows(const Options& options, Peer peer, const std::string& stem);

}  // namespace ferry::bench
