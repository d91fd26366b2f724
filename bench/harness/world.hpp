// One rank's world, as the rows use it.
#pragma once

#include <ferry/collective.h>

#include "bench/harness/row.hpp"
#include "tools/common/world_handle.hpp"

namespace ferry::bench {

struct World : WorldHandle {
  // Its timeout starts to hold once the world exists.
  explicit World(const ferry_world_options& options);
};

// Such as "tile 128x256, carried by engine".
std::string describe(const ferry_plan_info& plan);
const char* describe_carrier(int32_t carrier);

ferry_plan_info explain(const World& world, const ferry_gemm_args& args);
ferry_plan_info explain(const World& world, const ferry_collective_args& args);

}  // namespace ferry::bench
