ferry_add_library(ferry_plan
  SOURCES ag_gemm.cpp checker.cpp chunking.cpp cost_model.cpp problem.cpp tiling.cpp)
