ferry_add_library(ferry_tools_common SOURCES elements.cpp reference.cpp)
