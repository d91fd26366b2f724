ferry_add_test_program(cuda_gemm_test
  SOURCES fp8_test.cpp gemm_test.cpp group_copy_test.cpp peers_test.cpp
  LINK ferry_cuda_gemm)
ferry_discover_gpu_tests(cuda_gemm_test TIMEOUT 300)
