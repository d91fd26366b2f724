ferry_optimize(1)  # these compute their own references

foreach(backend IN ITEMS cuda rocm)
  if(backend IN_LIST FERRY_BACKENDS)
    add_subdirectory(${backend})
  endif()
endforeach()

add_subdirectory(reduce)
