find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)

add_executable(ferry-bench ag_gemm.cpp main.cpp options.cpp passive_world.cpp row.cpp)
target_link_libraries(ferry-bench PRIVATE ferry ferry_tools_common benchmark::benchmark CLI11::CLI11)

if(cuda IN_LIST FERRY_BACKENDS AND TARGET CUDA::cublas)
  ferry_add_library(ferry_bench_data SOURCES cuda/data.cu LINK ferry_cuda_toolchain)
  target_sources(ferry-bench PRIVATE cuda/link.cpp cuda/link_case.cpp cuda/runtime.cpp)
  target_link_libraries(ferry-bench PRIVATE ferry_bench_data CUDA::cublas)
else()
  target_sources(ferry-bench PRIVATE no_link.cpp)
endif()

# Its rows check their own results, so a short run is a test.
if(FERRY_BUILD_TESTS AND host IN_LIST FERRY_BACKENDS)
  enable_testing()
  add_test(NAME Bench.ShortRunIsRight
           COMMAND ferry-bench --backend host --samples 1 --k-slices 0,2 --case small:3:1000:1536:512
                   "--benchmark_filter=ag-gemm|^link/(small|geomean|iterations)")
  set_tests_properties(Bench.ShortRunIsRight PROPERTIES TIMEOUT 300 RESOURCE_LOCK gpu)
endif()
