ferry_add_library(ferry_host_engine SOURCES decode.cpp engine.cpp queue.cpp transfers.cpp
                  LINK ferry_base ferry_sdma)
ferry_add_backend(host SOURCES device.cpp openblas.cpp LINK ferry_host_engine ferry_host_kernels)
