ferry_add_library(ferry_host_engine SOURCES decode.cpp engine.cpp transfers.cpp LINK ferry_sdma)
