# One suite for every back end, through the public API. harness/scenario.hpp says how it runs.

set(FERRY_TEST_SCENARIOS * CACHE STRING "The files of scenarios to build, less their _test.cpp")
list(TRANSFORM FERRY_TEST_SCENARIOS APPEND _test.cpp OUTPUT_VARIABLE scenarios)
file(GLOB scenarios CONFIGURE_DEPENDS ${scenarios})
file(GLOB harness CONFIGURE_DEPENDS harness/*.cpp)
foreach(part IN ITEMS harness scenarios)
  add_library(conformance_${part} OBJECT ${${part}})
  target_link_libraries(conformance_${part} PUBLIC ferry ferry_tools_common GTest::gtest)
  ferry_unite(conformance_${part})
endforeach()
ferry_optimize(3 conformance_harness)  # it makes and checks all the data

if(FERRY_HAS_MPI AND MPIEXEC_EXECUTABLE)
  add_subdirectory(mpi)
endif()

# ferry_add_conformance(<back end> SOURCES ... [LINK ...]): the suite, with that back end's adapter
# and its own scenarios.
function(ferry_add_conformance backend)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  set(name conformance_${backend})
  ferry_add_test_program(${name} SOURCES ${arg_SOURCES}
                         LINK conformance_harness conformance_scenarios ${arg_LINK})
  if(TARGET conformance_mpi)
    add_dependencies(${name} conformance_mpi)
  endif()
  set(properties LABELS ${name} TIMEOUT 1800)
  if(backend STREQUAL "host")
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120
                         PROPERTIES ${properties})
  else()
    ferry_discover_gpu_tests(${name} ${properties})
  endif()
endfunction()

foreach(backend IN LISTS FERRY_BACKENDS)
  add_subdirectory(${backend})
endforeach()
