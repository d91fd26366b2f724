// Stands in for cuda/ in a build without it.
#include "bench/harness/thread_ranks.hpp"
#include "bench/rows/rows.hpp"

namespace ferry::bench {

void add_cuda_rows(const Options&) { skip_cuda_rows("built without CUDA or cuBLAS"); }

Timer graph_timer(const ThreadRanks&, const RankWork&) { return nullptr; }

}  // namespace ferry::bench
