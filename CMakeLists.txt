cmake_minimum_required(VERSION 3.25)
project(ferry VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Copy-engine communication overlapped with GEMM")

option(FERRY_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FERRY_BUILD_TOOLS "Build the ferry command and ferry-bench" ${PROJECT_IS_TOP_LEVEL})

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(FerryTargets)
include(FerryHost)
include(FerryCuda)
include(FerryRocm)

add_subdirectory(kernels)
add_subdirectory(engines)
add_subdirectory(runtime)
if(FERRY_BUILD_TOOLS)
  add_subdirectory(tools/ferry)
  add_subdirectory(bench)
endif()
if(FERRY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
