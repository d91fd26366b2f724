ferry_add_test(tools_test SOURCES common_test.cpp output_test.cpp LINK ferry_cli)

add_library(ferry_broken MODULE broken_library.cpp)
target_link_libraries(ferry_broken PRIVATE ferry_base ferry ${CMAKE_DL_LIBS})
set_target_properties(ferry_broken PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

# The command is tested through pytest, by the first Python on PATH that has it and NumPy.
function(_ferry_has_pytest result python)
  execute_process(COMMAND ${python} -c "import numpy, pytest"
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(FERRY_PYTHON python3 VALIDATOR _ferry_has_pytest DOC "A Python with NumPy and pytest")

file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  string(REPLACE test_ command. name ${name})
  if(FERRY_PYTHON)
    add_test(NAME ${name} COMMAND ${FERRY_PYTHON} -B -m pytest ${script})
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "0 skipped in no Python with pytest")
  endif()
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT FERRY=$<TARGET_FILE:ferry_command>
    SKIP_REGULAR_EXPRESSION "(^|\n)[0-9]+ skipped in "
    TIMEOUT 900)
endforeach()
