ferry_add_test(topology_test
  SOURCES captures_test.cpp hwloc_test.cpp kfd_test.cpp machine_test.cpp partitions_test.cpp
          placement_test.cpp cuda/nvml_test.cpp
  LINK ferry_topology)

add_library(fake_nvml MODULE cuda/fake_nvml.cpp)
target_link_libraries(fake_nvml PRIVATE ferry_options)
set_target_properties(fake_nvml PROPERTIES
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(topology_test fake_nvml)
set(FERRY_TEST_CAPTURES ${PROJECT_SOURCE_DIR}/../shared/topologies CACHE PATH
    "A folder with captures of real machines, in hwloc/ and kfd/")
target_compile_definitions(topology_test PRIVATE
  FERRY_FAKE_NVML="$<TARGET_FILE:fake_nvml>"
  FERRY_CAPTURES="${FERRY_TEST_CAPTURES}")

ferry_add_test(topology_api_test SOURCES api_test.cpp api_from_c.c LINK ferry ferry_topology)
set_target_properties(topology_api_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
