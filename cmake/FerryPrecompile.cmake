# Precompiled headers, for the tests and for builds with a sanitizer. What Ferry ships is compiled
# without them, so that a missing #include shows there.

option(FERRY_PRECOMPILE "Use precompiled headers, except for what is installed" OFF)

# ferry_add_precompiled_header(<group> [<header>...]), with the calling folder's options.
function(ferry_add_precompiled_header group)
  set(target ferry_precompiled_${group})
  file(CONFIGURE OUTPUT ${target}.cpp CONTENT "")
  add_library(${target} STATIC EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  target_link_libraries(${target} PRIVATE ferry_options)
  target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/common_headers.hpp ${ARGN})
endfunction()

# ferry_precompile(<target> <group>): uses the group's header, if it has one and the target is C++.
function(ferry_precompile target group)
  get_target_property(sources ${target} SOURCES)
  if(NOT TARGET ferry_precompiled_${group} OR sources MATCHES "\\.(c|cu|hip)(;|$)")
    return()
  endif()
  target_precompile_headers(${target} REUSE_FROM ferry_precompiled_${group})
  # As the header was compiled. Where other options differ, GCC reads its source instead.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-fPIC;-Wno-error=invalid-pch>")
endfunction()

if(FERRY_PRECOMPILE AND FERRY_SANITIZE)
  ferry_add_precompiled_header(library)
endif()
