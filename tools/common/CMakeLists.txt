ferry_add_library(ferry_tools_common SOURCES half.cpp reference.cpp)
