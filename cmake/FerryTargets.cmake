# Settings that every target shares, and the functions that declare targets.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
option(FERRY_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_DEBUG_POSTFIX "") # libferry finds its modules by name

set(FERRY_SANITIZE "" CACHE STRING "What to give -fsanitize= for host code; the presets set it")
if(FERRY_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=${FERRY_SANITIZE};-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=${FERRY_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# Internal headers are included by their path from the root, public ones as <ferry/...>.
add_library(ferry_options INTERFACE)
target_include_directories(ferry_options INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(ferry_options INTERFACE fmt::fmt Threads::Threads)
target_compile_definitions(ferry_options INTERFACE FERRY_VERSION="${PROJECT_VERSION}")
target_compile_options(ferry_options INTERFACE
  $<$<COMPILE_LANGUAGE:C,CXX>:-Wall -Wextra -Wshadow -Wno-missing-field-initializers>
  $<$<AND:$<COMPILE_LANGUAGE:C,CXX>,$<BOOL:${FERRY_WERROR}>>:-Werror>)

# ferry_optimize(<level> [<target>]): a release build's -O for the C++ of a target, or of all that
# this folder declares from here on. Compiling at -O3 takes twice as long as at -O1.
function(ferry_optimize level)
  set(option $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O${level}>)
  if(ARGN)
    target_compile_options(${ARGN} PRIVATE ${option})
  else()
    add_compile_options(${option})
  endif()
endfunction()

# Most of a source's time goes to the headers that all share, so a target's .cpp files are compiled
# as one, <target>.unit.cpp. Names in anonymous namespaces must therefore differ within a target.
# CMake's own units hold absolute paths, so a compiler cache could not serve a second checkout.
# -DCMAKE_UNITY_BUILD=OFF compiles each file alone, for an editor or to find a missing #include.
function(ferry_unite target)
  if(CMAKE_UNITY_BUILD OR NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
    cmake_language(EVAL CODE "cmake_language(DEFER CALL _ferry_write_unit ${target})")
  endif()
endfunction()

function(_ferry_write_unit target)
  get_target_property(sources ${target} SOURCES)
  set(text "")
  foreach(source IN LISTS sources)
    if(source MATCHES "\\.cpp$")
      list(REMOVE_ITEM sources ${source})
      cmake_path(ABSOLUTE_PATH source NORMALIZE)
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      string(APPEND text "#include \"${source}\"\n")
    endif()
  endforeach()
  if(text)
    file(CONFIGURE OUTPUT ${target}.unit.cpp CONTENT "${text}")
    set_property(TARGET ${target} PROPERTY SOURCES ${sources}
                 ${CMAKE_CURRENT_BINARY_DIR}/${target}.unit.cpp)
  endif()
endfunction()

# ferry_add_library(<name> SOURCES ... [LINK ...]): an internal static library.
function(ferry_add_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC ferry_options ${arg_LINK})
  ferry_unite(${name})
endfunction()

# ferry_install_module(<target>): installs a module beside libferry, which looks for it there.
function(ferry_install_module target)
  set_property(GLOBAL APPEND PROPERTY FERRY_MODULES ${target})
endfunction()

# ferry_add_backend(<name> SOURCES ... [LINK ...]): libferry-<name>.so, loaded at run time.
add_custom_target(ferry_backends)
function(ferry_add_backend name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  add_library(ferry-${name} MODULE ${arg_SOURCES})
  target_link_libraries(ferry-${name} PRIVATE ferry_base ${arg_LINK})
  target_link_options(ferry-${name} PRIVATE LINKER:--exclude-libs,ALL)
  ferry_unite(ferry-${name})
  add_dependencies(ferry_backends ferry-${name})
  ferry_install_module(ferry-${name})
endfunction()
