find_path(HWLOC_INCLUDE_DIR hwloc.h REQUIRED)
find_library(HWLOC_LIBRARY hwloc REQUIRED)

ferry_add_library(ferry_topology
  SOURCES binding.cpp builtin.cpp driver.cpp hwloc_model.cpp hwloc_tree.cpp hwloc_xml.cpp
          kfd_model.cpp kfd_tree.cpp machine.cpp merge.cpp model.cpp placement.cpp text.cpp xml.cpp
          cuda/nvml.cpp
  LINK ${HWLOC_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(ferry_topology SYSTEM PRIVATE ${HWLOC_INCLUDE_DIR})

# Only libdrm's headers are needed here: the library is loaded at run time.
find_path(LIBDRM_INCLUDE_DIR amdgpu.h PATH_SUFFIXES libdrm)
if(LIBDRM_INCLUDE_DIR)
  target_sources(ferry_topology PRIVATE rocm/libdrm.cpp)
  target_include_directories(ferry_topology SYSTEM PRIVATE ${LIBDRM_INCLUDE_DIR})
else()
  message(STATUS "Ferry: topology leaves out libdrm_amdgpu, since amdgpu.h was not found")
  target_sources(ferry_topology PRIVATE rocm/no_libdrm.cpp)
endif()
