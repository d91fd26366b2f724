file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
ferry_add_library(ferry_plan SOURCES ${sources} LINK ferry_topology)
# In a unit this large GCC stops inlining early, and planning a shape takes a tenth longer. The
# second option is for clang-tidy, which reads the same command.
target_compile_options(ferry_plan PRIVATE
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=inline-unit-growth=150;-Wno-unused-command-line-argument>")
