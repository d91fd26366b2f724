# Decides whether to build the CUDA back end, and sets up its toolchain.

set(FERRY_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
if(NOT FERRY_CUDA)
  message(STATUS "Ferry: no CUDA back end: FERRY_CUDA is off")
  return()
endif()

unset(reason)
find_package(CUDAToolkit 12.5 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cuda_driver)
  set(reason "found no CUDA toolkit of version 12.5 or later (CUDAToolkit_ROOT names one)")
else()
  include(CheckLanguage)
  if(NOT DEFINED CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(ENV{CUDACXX} ${CUDAToolkit_NVCC_EXECUTABLE})
    check_language(CUDA)
    unset(ENV{CUDACXX})
  else()
    check_language(CUDA)
  endif()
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

# Machine code also runs on the later minor versions of its GPU, and the driver compiles the PTX for
# all others. Shared code does not differ from sm_90 on, so one pass of the compiler serves those.
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known_code
                COMMAND_ERROR_IS_FATAL ANY)
set(FERRY_CUDA_EVERY_GPU -gencode=arch=compute_80,code=sm_80)
foreach(code IN ITEMS sm_90a sm_100 sm_120 compute_90)
  if(code MATCHES "_90" OR known_code MATCHES "${code}\n")
    list(APPEND FERRY_CUDA_EVERY_GPU -gencode=arch=compute_90,code=${code})
  endif()
endforeach()
set(FERRY_CUDA_HOPPER -gencode=arch=compute_90a,code=sm_90a)

# A target with CUDA sources links one of these: the first if only Hopper ever runs its kernels.
add_library(ferry_cuda_toolchain INTERFACE)
target_compile_options(ferry_cuda_toolchain INTERFACE
  "$<$<COMPILE_LANGUAGE:CUDA>:${FERRY_CUDA_HOPPER}>")
target_link_libraries(ferry_cuda_toolchain INTERFACE CUDA::cudart_static)
add_library(ferry_cuda_every_gpu INTERFACE)
target_compile_options(ferry_cuda_every_gpu INTERFACE
  "$<$<COMPILE_LANGUAGE:CUDA>:${FERRY_CUDA_EVERY_GPU}>")
target_link_libraries(ferry_cuda_every_gpu INTERFACE CUDA::cudart_static)

list(APPEND FERRY_BACKENDS cuda)
message(STATUS "Ferry: CUDA back end, with CUDA ${CUDAToolkit_VERSION}")
