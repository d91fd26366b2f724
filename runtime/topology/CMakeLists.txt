find_path(FERRY_HWLOC_INCLUDE_DIR hwloc.h REQUIRED)
find_library(FERRY_HWLOC_LIBRARY hwloc REQUIRED)
find_package(EXPAT REQUIRED)

ferry_add_library(ferry_topology
  SOURCES binding.cpp builtin.cpp driver.cpp hwloc_devices.cpp hwloc_model.cpp hwloc_tree.cpp
          hwloc_xml.cpp kfd_model.cpp kfd_tree.cpp machine.cpp merge.cpp model.cpp placement.cpp
          xml.cpp cuda/nvml.cpp
  LINK ferry_base EXPAT::EXPAT ${FERRY_HWLOC_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(ferry_topology SYSTEM PRIVATE ${FERRY_HWLOC_INCLUDE_DIR})

# Only libdrm's headers are needed here: the library is loaded at run time.
find_path(FERRY_LIBDRM_INCLUDE_DIR amdgpu.h PATH_SUFFIXES libdrm)
if(FERRY_LIBDRM_INCLUDE_DIR)
  target_sources(ferry_topology PRIVATE rocm/libdrm.cpp)
  target_include_directories(ferry_topology SYSTEM PRIVATE ${FERRY_LIBDRM_INCLUDE_DIR})
else()
  message(STATUS "Ferry: topology leaves out libdrm_amdgpu, since amdgpu.h was not found")
  target_sources(ferry_topology PRIVATE rocm/no_libdrm.cpp)
endif()
