file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
ferry_add_library(ferry_plan SOURCES ${sources} LINK ferry_topology)
