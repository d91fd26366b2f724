#pragma once

namespace ferry::cli {

// The bytes of host memory that this process and its children can still expect to get: the least
// of the free memory, the limits of their control groups, and their resource limits.
double memory_limit();

}  // namespace ferry::cli
