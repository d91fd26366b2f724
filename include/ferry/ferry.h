#ifndef FERRY_FERRY_H_
#define FERRY_FERRY_H_
#include <stddef.h>
#include <stdint.h>
#define FERRY_API __attribute__((visibility("default")))
typedef enum ferry_status {
  FERRY_OK = 0,
  FERRY_ERROR_INVALID_ARGUMENT = 1,
  FERRY_ERROR_UNSUPPORTED = 2,
  FERRY_ERROR_OUT_OF_MEMORY = 3,
  FERRY_ERROR_SYSTEM = 4,
  FERRY_ERROR_TIMEOUT = 5,
  FERRY_ERROR_MISMATCH = 6,
  FERRY_ERROR_ABORTED = 7,
  FERRY_ERROR_INTERNAL = 8
} ferry_status;
#endif
