# Each tma_*.cu holds the shapes of shapes.hpp for one GemmVariant, or for the two with SwiGLU.
ferry_add_library(ferry_cuda_gemm
  SOURCES gemm.cpp tensor_maps.cpp tma_bf16_kn.cu tma_bf16_nk.cu tma_f16_kn.cu tma_f16_nk.cu
          tma_fp8.cu tma_fp8_fast.cu tma_swiglu.cu unaligned.cu
  LINK ferry_cuda_toolchain)

ferry_add_library(ferry_cuda_protocol SOURCES filler.cu protocol.cu LINK ferry_cuda_every_gpu)
