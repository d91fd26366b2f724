// Runs AG-GEMM: finds its plan, gives that the call's addresses, and hands it to the device.
#pragma once

#include "runtime/ops/ag_gemm_request.hpp"

namespace ferry {

void ag_gemm(World& world, const AgGemmRequest& request, Stream stream);
ferry_plan_info explain(World& world, const AgGemmRequest& request);

}  // namespace ferry
