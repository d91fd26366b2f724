#include "bench/benchmarks.hpp"
#include "bench/row.hpp"

int main(int argc, char** argv) {
  using namespace ferry::bench;
  const Options options = parse_options(argc, argv);
  benchmark::AddCustomContext("ferry", ferry_version());
  benchmark::AddCustomContext("samples", std::to_string(options.samples));
  add_ag_gemm_rows(options);
  const std::shared_ptr<void> link = add_link_rows(options);
  const size_t rows = benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  if (rows == 0) return 2;
  return any_row_failed() ? 1 : 0;
}
