ferry_add_backend(cuda
  SOURCES call_order.cpp device.cpp discovery.cpp memory.cpp probe.cpp proxy_queue.cpp queue.cpp
  LINK ferry_proxy ferry_cuda_gemm ferry_cuda_protocol CUDA::cuda_driver ${CMAKE_DL_LIBS})

find_path(FERRY_CUBLAS_INCLUDE_DIR cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(FERRY_CUBLAS_INCLUDE_DIR)
  target_sources(ferry-cuda PRIVATE cublas.cpp)
  target_include_directories(ferry-cuda SYSTEM PRIVATE ${FERRY_CUBLAS_INCLUDE_DIR})
else()
  message(STATUS "Ferry: no vendor GEMM for CUDA, since cublasLt.h was not found")
  target_sources(ferry-cuda PRIVATE no_cublas.cpp)
endif()
