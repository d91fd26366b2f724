ferry_add_library(ferry_engines SOURCES settings.cpp shared_memory.cpp)

add_subdirectory(sdma)
foreach(backend IN LISTS FERRY_BACKENDS)
  add_subdirectory(${backend})
endforeach()
