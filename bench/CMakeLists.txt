find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)

ferry_add_library(ferry_bench_common
  SOURCES harness/collective_data.cpp harness/results_file.cpp harness/row.cpp harness/world.cpp
  LINK ferry_files ferry_tools_shapes benchmark::benchmark)

ferry_add_library(ferry_bench_cases SOURCES harness/case.cpp LINK ferry_tools_shapes)

add_executable(ferry-bench
  main.cpp options.cpp
  harness/nccl.cpp harness/summary.cpp harness/thread_ranks.cpp
  rows/collectives.cpp rows/fused.cpp
  rows/copy/beside.cpp rows/copy/peer_copier.cpp rows/copy/rows.cpp)
target_link_libraries(ferry-bench PRIVATE ferry_bench_cases ferry_bench_common CLI11::CLI11 ${CMAKE_DL_LIBS})
ferry_unite(ferry-bench)
add_dependencies(ferry-bench ferry_backends)

function(add_platform backend source)
  if(backend IN_LIST FERRY_BACKENDS)
    add_library(ferry-bench-${backend} MODULE ${backend}/${source})
    target_link_libraries(ferry-bench-${backend} PRIVATE ferry_options ${ARGN})
    target_link_options(ferry-bench-${backend} PRIVATE LINKER:--exclude-libs,ALL)
    add_dependencies(ferry-bench ferry-bench-${backend})
  endif()
endfunction()
add_platform(host platform.cpp)
add_platform(cuda platform.cu ferry_cuda_every_gpu)
add_platform(rocm platform.hip ferry::hip)

if(cuda IN_LIST FERRY_BACKENDS AND TARGET CUDA::cublas)
  ferry_add_library(ferry_bench_kernels
    SOURCES cuda/data.cu cuda/global_reduce.cu cuda/runtime.cpp cuda/timing.cu cuda/trips.cu
    LINK ferry_cuda_toolchain)
  target_sources(ferry-bench PRIVATE
    cuda/alone.cpp cuda/call.cpp cuda/cublas.cpp cuda/fp8.cpp cuda/gather.cpp
    cuda/global_reduce.cpp cuda/graph_timer.cpp cuda/late.cpp cuda/passive_gemm.cpp cuda/product.cpp
    cuda/round_trip.cpp cuda/rows.cpp cuda/torch_peer.cpp
    cuda/link/baselines.cpp cuda/link/ferry_calls.cpp cuda/link/gate_and_up.cpp
    cuda/link/link_case.cpp cuda/link/rows.cpp)
  target_link_libraries(ferry-bench PRIVATE ferry_bench_kernels CUDA::cublas CUDA::cublasLt)
else()
  target_sources(ferry-bench PRIVATE rows/no_cuda.cpp)
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_FOUND AND host IN_LIST FERRY_BACKENDS)
  add_executable(ferry-bench-mpi mpi/main.cpp)
  target_link_libraries(ferry-bench-mpi PRIVATE ferry_bench_common CLI11::CLI11 MPI::MPI_CXX)
else()
  message(STATUS "Ferry: no ferry-bench-mpi: it needs MPI and the host back end")
endif()

# The rows check their own results, so a short run is a test.
if(FERRY_BUILD_TESTS AND host IN_LIST FERRY_BACKENDS)
  enable_testing()
  function(add_bench_test name filter)
    add_test(NAME Bench.${name}
             COMMAND ${ARGN} --samples 1 --timeout-ms 60000 "--benchmark_filter=${filter}")
    set_tests_properties(Bench.${name} PROPERTIES TIMEOUT 300)
    if(NOT name STREQUAL GpuRowsAreRight)
      set_tests_properties(Bench.${name} PROPERTIES FAIL_REGULAR_EXPRESSION "skipped: ")
    endif()
  endfunction()

  set(on_host ferry-bench --backend host)
  add_bench_test(AgGemmIsRight "^ag-gemm/slices" ${on_host} --k-slices 0,2)
  add_bench_test(EveryMoverIsRight "^(ag-gemm-k|gemm-ag)/" ${on_host})
  add_bench_test(UlyssesIsRight "^(gemm-a2a|a2a-gemm)/" ${on_host} --mover engine,cu,load)
  add_bench_test(CollectivesAreRight "^collective/" ${on_host} --ranks 3 --bytes 2,1000001)
  add_bench_test(CopiesAreRight "^(peer-)?copy/" ${on_host} --copy-bytes 4K,64K)
  add_bench_test(FusedGemmsAreRight "^fused/" ${on_host} --ranks 3 --fused-size 200)
  add_bench_test(EveryFormIsRight "^decode/" ${on_host})
  add_bench_test(GpuRowsAreRight
                 "^global-reduce|^late/|^copy/|^(link|node)/.*tiny|^alone/.*-m37|^(gather|round-trip)/(alone|triggered|proxy|iter)"
                 ${CMAKE_CURRENT_SOURCE_DIR}/gpu_test.sh ${FERRY_TEST_LAUNCHER} $<TARGET_FILE:ferry-bench>
                 --shard-bytes 1M --copy-bytes 4K,64K --case tiny:3:1000:1536:512
                 --case tiny-even:3:996:1536:512 --case tiny-even:3:996:1536:1536:gemm-rs
                 --case tiny:3:1000:1536:520:ag-gemm-k --case tiny:3:1000:1536:512:gemm-ag
                 --case tiny:3:1000:1544:512:gemm-a2a --case tiny:3:1000:1536:520:a2a-gemm
                 --case tiny:3:1000:1536:1560:gemm-rs --case tiny:3:1000:1536:1560:gemm-ar)
  set_tests_properties(Bench.GpuRowsAreRight PROPERTIES RESOURCE_LOCK gpu SKIP_RETURN_CODE 77)
  if(TARGET ferry-bench-mpi AND MPIEXEC_EXECUTABLE)
    # Jobs of Open MPI 4 race to make and remove the temporary folder that they share.
    add_bench_test(MpiRowsAreRight "^mpi/" ${CMAKE_COMMAND} -E env MPIRUN=${MPIEXEC_EXECUTABLE}
                   OMPI_MCA_orte_tmpdir_base=${CMAKE_CURRENT_BINARY_DIR}
                   ${CMAKE_CURRENT_SOURCE_DIR}/mpi/run.sh 2 $<TARGET_FILE:ferry-bench-mpi> --bytes 1M)
  endif()
endif()
