# Decides whether to build the CUDA back end, and sets up its toolchain.

set(FERRY_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
if(NOT FERRY_CUDA)
  message(STATUS "Ferry: no CUDA back end: FERRY_CUDA is off")
  return()
endif()

find_package(CUDAToolkit 12.5 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cuda_driver)
  set(reason "found no CUDA toolkit of version 12.5 or later (CUDAToolkit_ROOT names one)")
else()
  include(CheckLanguage)
  if(NOT DEFINED CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(ENV{CUDACXX} ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    set(reason "${CUDAToolkit_NVCC_EXECUTABLE} does not work with this host compiler")
  endif()
endif()
if(reason)
  if(NOT FERRY_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "FERRY_CUDA is on, but ${reason}")
  endif()
  message(STATUS "Ferry: no CUDA back end: ${reason}")
  unset(reason)
  return()
endif()

# CMake before 3.27 cannot spell the "a" of sm_90a, which wgmma needs.
set(CMAKE_CUDA_ARCHITECTURES OFF)
enable_language(CUDA)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # which CMake 3.25.1 does not know
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)

add_library(ferry_cuda_toolchain INTERFACE)
target_compile_options(ferry_cuda_toolchain INTERFACE
  "$<$<COMPILE_LANGUAGE:CUDA>:-gencode=arch=compute_90a$<COMMA>code=sm_90a>")
target_link_libraries(ferry_cuda_toolchain INTERFACE CUDA::cudart_static)

list(APPEND FERRY_BACKENDS cuda)
message(STATUS "Ferry: CUDA back end, with CUDA ${CUDAToolkit_VERSION}")
