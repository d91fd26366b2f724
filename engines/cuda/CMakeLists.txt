ferry_add_backend(cuda
  SOURCES device.cpp discovery.cpp memory.cpp probe.cpp queue.cpp
  LINK ferry_cuda_gemm ferry_cuda_protocol CUDA::cuda_driver)
