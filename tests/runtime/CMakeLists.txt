add_subdirectory(topology)
add_subdirectory(plan)
add_subdirectory(tuning)
add_subdirectory(world)
ferry_add_test(footprint_test SOURCES footprint_test.cpp LINK ferry_options)

# A sanitizer would not start under the memory cap of the first, and would end the second's races.
if(host IN_LIST FERRY_BACKENDS AND NOT FERRY_SANITIZE)
  ferry_add_test(limits_test SOURCES limits_test.cpp LINK ferry)

  get_target_property(libraries ferry LINK_LIBRARIES)
  ferry_add_test(hostile_mutants_test SOURCES hostile_mutants_test.cpp $<TARGET_OBJECTS:ferry>
                 LINK ${libraries} ferry_tools_common)
  add_dependencies(hostile_mutants_test ferry)
  set(find_flaw _ZN5ferry9find_flawB5cxx11ERKNS_4PlanE)
  target_compile_definitions(hostile_mutants_test PRIVATE FERRY_FIND_FLAW="${find_flaw}")
  target_link_options(hostile_mutants_test PRIVATE LINKER:--wrap=${find_flaw})
  # It looks for the back end in its own folder.
  set_target_properties(hostile_mutants_test PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
endif()
