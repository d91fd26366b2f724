# One suite for every back end, through the public API. harness/scenario.hpp says how it runs.

set(FERRY_TEST_LAUNCHER "" CACHE STRING "A command, as a list, to put before each GPU test")

set(FERRY_TEST_SCENARIOS * CACHE STRING "The files of scenarios to build, less their _test.cpp")
list(TRANSFORM FERRY_TEST_SCENARIOS APPEND _test.cpp OUTPUT_VARIABLE scenarios)
file(GLOB scenarios CONFIGURE_DEPENDS ${scenarios})
file(GLOB harness CONFIGURE_DEPENDS harness/*.cpp)
add_library(conformance_harness OBJECT ${harness} ${scenarios})
target_link_libraries(conformance_harness PUBLIC ferry ferry_tools_common GTest::gtest)
ferry_precompile(conformance_harness tests)
# Two units, so that a change to a scenario leaves the harness alone.
ferry_unite(conformance_harness)
set_target_properties(conformance_harness PROPERTIES UNITY_BUILD_MODE GROUP)
set_source_files_properties(${harness} PROPERTIES UNITY_GROUP harness)
set_source_files_properties(${scenarios} PROPERTIES UNITY_GROUP scenarios)

if(FERRY_HAS_MPI AND MPIEXEC_EXECUTABLE)
  add_subdirectory(mpi)
endif()

# ferry_add_conformance(<back end> SOURCES ... [LINK ...]): the suite, with that back end's adapter
# and its own scenarios.
function(ferry_add_conformance backend)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  set(name conformance_${backend})
  ferry_add_test_program(${name} SOURCES ${arg_SOURCES} LINK conformance_harness ${arg_LINK})
  if(TARGET conformance_mpi)
    add_dependencies(${name} conformance_mpi)
  endif()
  set(properties LABELS ${name} TIMEOUT 1800)
  if(NOT backend STREQUAL "host")
    list(APPEND properties RESOURCE_LOCK gpu)
    # The one prefix that gtest_discover_tests() honours in every supported CMake.
    set_target_properties(${name} PROPERTIES CROSSCOMPILING_EMULATOR "${FERRY_TEST_LAUNCHER}")
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 PROPERTIES ${properties})
endfunction()

foreach(backend IN LISTS FERRY_BACKENDS)
  add_subdirectory(${backend})
endforeach()
