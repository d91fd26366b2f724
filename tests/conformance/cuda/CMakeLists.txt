ferry_add_conformance(cuda SOURCES adapter.cu driver_test.cpp LINK ferry_cuda_toolchain)
