add_subdirectory(sdma)
foreach(backend IN LISTS FERRY_BACKENDS)
  add_subdirectory(${backend})
endforeach()
