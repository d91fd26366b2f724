ferry_add_test(host_engine_test SOURCES decode_test.cpp engine_test.cpp LINK ferry_host_engine)
