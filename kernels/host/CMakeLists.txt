ferry_add_library(ferry_host_kernels SOURCES convert.cpp copy.cpp gemm.cpp sum.cpp tasks.cpp
  LINK ferry_openblas)
