# One suite for every back end, through the public API. harness/scenario.hpp says how it runs.

set(FERRY_TEST_LAUNCHER "" CACHE STRING "A command, as a list, to put before each GPU test")

set(FERRY_TEST_SCENARIOS * CACHE STRING "The files of scenarios to build, less their _test.cpp")
list(TRANSFORM FERRY_TEST_SCENARIOS APPEND _test.cpp OUTPUT_VARIABLE scenarios)
file(GLOB sources CONFIGURE_DEPENDS harness/*.cpp ${scenarios})
add_library(conformance_harness OBJECT ${sources})
target_link_libraries(conformance_harness PUBLIC ferry ferry_tools_common GTest::gtest)

if(FERRY_HAS_MPI AND MPIEXEC_EXECUTABLE)
  add_subdirectory(mpi)
endif()

# ferry_add_conformance(<back end> SOURCES ... [LINK ...]): the suite, with that back end's adapter
# and its own scenarios.
function(ferry_add_conformance backend)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  set(name conformance_${backend})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE conformance_harness ${arg_LINK})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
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
