// Stands in for cuda/ in a build without it.
#include "bench/benchmarks.hpp"
#include "bench/row.hpp"

namespace ferry::bench {

std::shared_ptr<void> add_link_rows(const Options&) {
  add_skipped_row("link", "built without CUDA or cuBLAS");
  return nullptr;
}

}  // namespace ferry::bench
