ferry_add_library(conformance_rocm_adapter SOURCES adapter.hip LINK ferry::hip)

ferry_add_conformance(rocm SOURCES queue_kinds_test.cpp LINK conformance_rocm_adapter)
