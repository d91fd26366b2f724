# The host engine's decoder is the independent reader of what these tests encode.
if(host IN_LIST FERRY_BACKENDS)
  ferry_add_test(sdma_test SOURCES packets_test.cpp ring_test.cpp split_test.cpp
                 LINK ferry_host_engine)
endif()
