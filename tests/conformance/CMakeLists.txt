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
# GCC 12 then sees an overflow in fmt 9 that cannot happen. The second option is for clang-tidy.
target_compile_options(conformance_harness PRIVATE
  "$<$<CXX_COMPILER_ID:GNU>:-Wno-stringop-overflow;-Wno-unknown-warning-option>")

if(FERRY_HAS_MPI AND MPIEXEC_EXECUTABLE)
  add_subdirectory(mpi)
endif()

# What CTest runs on the host without peer access. ThroughHost.* makes such worlds on every target.
set(FERRY_TEST_NOPEER
    AgGemm.Shapes/nopeer_processes_3 AgGemm.Shapes/nopeer_nodes_aabb AgGemm.Plans/nopeer_threads_4
    Fused.Shapes/nopeer_processes_2 Fused.Pieces/nopeer_* Fused.GrownWorkspace/nopeer_processes_2
    Fused.Trace/nopeer_* Vendor.Pieces/nopeer_* Rounds.EveryMethod/nopeer_threads_2
    Rounds.CounterWrap/nopeer_threads_3 Collectives.Shapes/nopeer_processes_2
    OpenGather.UserGemm/nopeer_processes_2 Queues.PutAndGet/nopeer_processes_2
    Device.PutAndGet/nopeer_processes_2 Triggered.UnevenLayouts/nopeer_processes_3
    Faults.RanksDisagree/nopeer_processes_2 Host.FailedEngine/nopeer_processes_2
    Presence.ADestroyedWorldIsNamed/nopeer_processes_3 Spoiling.AfterAnAbort/nopeer_*
    Survival.RankIsKilled/nopeer_* Fp8.EveryScaling/nopeer_threads_3 Fp8.RaggedShards/nopeer_*
    Fp8.EveryMethod/nopeer_processes_2 Norm.Shapes/nopeer_threads_3 Norm.Prefill/nopeer_threads_3
    Norm.AllResultsAreNanAfterAFault/nopeer_*)
list(JOIN FERRY_TEST_NOPEER : FERRY_TEST_NOPEER)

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
    foreach(filter IN ITEMS -*/nopeer_* ${FERRY_TEST_NOPEER})
      gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120
                           TEST_FILTER ${filter} PROPERTIES ${properties})
    endforeach()
  else()
    ferry_discover_gpu_tests(${name} ${properties})
  endif()
endfunction()

foreach(backend IN LISTS FERRY_BACKENDS)
  add_subdirectory(${backend})
endforeach()
