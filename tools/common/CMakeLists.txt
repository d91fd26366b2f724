ferry_add_library(ferry_tools_common SOURCES elements.cpp norm_reference.cpp reference.cpp)
ferry_add_library(ferry_tools_shapes SOURCES matrix.cpp nccl.cpp norm_arrays.cpp quantise.cpp
                          shape.cpp
                  LINK ferry ferry_tools_common ${CMAKE_DL_LIBS})
