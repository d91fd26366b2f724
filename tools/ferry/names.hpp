// The words for the library's enums, as options take them and reports print them.
// Each list is in the order of its enum.
#pragma once

#include <array>

#include "runtime/plan/names.hpp"
#include "tools/common/elements.hpp"

namespace ferry {

inline constexpr std::array kGemmNames = {"ag-gemm", "ag-gemm", "gemm-ag", "gemm-rs", "gemm-ar"};
inline constexpr std::array kLayoutNames = {"nk", "kn"};

}  // namespace ferry
