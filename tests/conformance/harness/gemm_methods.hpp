// Every way in which a fused operation can be asked to move its data.
#pragma once

#include <array>

#include "tests/conformance/harness/gemm.hpp"

namespace ferry::conformance {

inline constexpr std::array kGemmOperations{FERRY_AG_GEMM, FERRY_AG_GEMM_K, FERRY_GEMM_AG,
                                            FERRY_GEMM_RS, FERRY_GEMM_AR,   FERRY_GEMM_A2A,
                                            FERRY_A2A_GEMM};

struct Method {
  ferry_gemm_operation operation;
  ferry_mover mover;
  ferry_issuer issuer;
  ferry_route route;
  ferry_direction direction;
  ferry_form form;
  ferry_multiplier gemm;

  // Drops what the operation does not take: the gathered A, and counts of whole dimensions.
  Problem apply(Problem problem) const;
};

// Some need Config::kernel_queues.
std::vector<Method> methods_of(ferry_gemm_operation operation);
std::vector<Method> all_methods();

// Those of them that the vendor's GEMM has, for a world with the setting vendor_gemm=1.
std::vector<Method> vendor_methods();
void skip_without_vendor_gemm(World& world);

}  // namespace ferry::conformance
