# Tests that pytest runs, by the first Python on PATH that has it and NumPy.
include_guard(GLOBAL)

function(_ferry_has_pytest result python)
  execute_process(COMMAND ${python} -c "import numpy, pytest"
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(FERRY_PYTHON python3 VALIDATOR _ferry_has_pytest DOC "A Python with NumPy and pytest")

# ferry_add_pytests(<prefix> [NAME=VALUE...]): each test_X.py of this folder is the test <prefix>.X,
# with those variables in its environment.
function(ferry_add_pytests prefix)
  file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
  foreach(script IN LISTS scripts)
    cmake_path(GET script STEM name)
    string(REPLACE test_ ${prefix}. name ${name})
    if(FERRY_PYTHON)
      add_test(NAME ${name} COMMAND ${FERRY_PYTHON} -B -m pytest ${script})
    else()
      add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "0 skipped in no Python with pytest")
    endif()
    set_tests_properties(${name} PROPERTIES
      ENVIRONMENT "${ARGN}"
      SKIP_REGULAR_EXPRESSION "(^|\n)[0-9]+ skipped in "
      COST 10  # so that they start before the many short tests
      TIMEOUT 900)
  endforeach()
endfunction()
