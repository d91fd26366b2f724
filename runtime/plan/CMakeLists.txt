ferry_add_library(ferry_plan
  SOURCES ag_gemm.cpp checker.cpp chunking.cpp cost_model.cpp gpu_figures.cpp problem.cpp tiling.cpp
  LINK ferry_topology)
