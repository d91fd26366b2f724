ferry_add_test(cuda_gemm_test SOURCES gemm_test.cpp LINK ferry_cuda_gemm)
