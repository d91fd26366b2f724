// Built where libdrm's headers are missing. Names and memory sizes then come from other sources.
#include "runtime/topology/driver.hpp"

namespace ferry {

std::optional<DriverDevice> query_libdrm(int /*render_minor*/) { return std::nullopt; }

}  // namespace ferry
