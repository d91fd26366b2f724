# A digest of the headers that libferry and its modules share, so that a module left over from
# another build is refused.
file(GLOB shared_headers CONFIGURE_DEPENDS *.hpp ../base/*.hpp ../kernels/common/*.hpp
     ../include/ferry/detail/*.hpp ../include/ferry/detail/sdma/*.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_headers})
set(digest "")
foreach(header IN LISTS shared_headers)
  file(READ ${header} text)
  string(SHA1 digest "${digest}${text}")
endforeach()
file(CONFIGURE OUTPUT generated/engines/build_id.hpp CONTENT
  "#pragma once\n#define FERRY_BUILD_ID \"${PROJECT_VERSION}-${digest}\"\n")
target_include_directories(ferry_options INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_subdirectory(proxy)
add_subdirectory(sdma)
foreach(backend IN LISTS FERRY_BACKENDS)
  add_subdirectory(${backend})
endforeach()
if(FERRY_HAS_MPI)
  add_subdirectory(mpi)
endif()
