# The host back end needs OpenBLAS, which becomes the target ferry_openblas.
#
# The static library is preferred. Hidden inside the module it is Ferry's own copy, whose thread
# count can be set to one without disturbing any other BLAS user in the process.

find_path(FERRY_OPENBLAS_INCLUDE_DIR openblas_config.h PATH_SUFFIXES openblas-pthread openblas)
find_library(FERRY_OPENBLAS_LIBRARY NAMES libopenblas.a openblas)
if(NOT FERRY_OPENBLAS_INCLUDE_DIR OR NOT FERRY_OPENBLAS_LIBRARY)
  message(STATUS "Ferry: no host back end: OpenBLAS was not found")
  return()
endif()

add_library(ferry_openblas INTERFACE)
target_include_directories(ferry_openblas SYSTEM INTERFACE ${FERRY_OPENBLAS_INCLUDE_DIR})
target_link_libraries(ferry_openblas INTERFACE ${FERRY_OPENBLAS_LIBRARY} Threads::Threads m)
target_compile_definitions(ferry_openblas INTERFACE
  FERRY_PRIVATE_OPENBLAS=$<STREQUAL:$<PATH:GET_EXTENSION,LAST_ONLY,${FERRY_OPENBLAS_LIBRARY}>,.a>)
list(APPEND FERRY_BACKENDS host)
