// Gives every rank a view of every rank's memory.
#pragma once

#include <memory>
#include <vector>

#include "engines/backend.hpp"
#include "runtime/world/bootstrap/bootstrap.hpp"
#include "runtime/world/roster.hpp"

namespace ferry {

// Memory that this rank has mapped. It stays mapped while a copy of this exists.
struct Region {
  std::byte* user = nullptr;    // the address that callers and the host use
  std::byte* device = nullptr;  // the one that kernels and engines use
  std::shared_ptr<void> keeper;
};

// Has the untouched pages of `memory` come from near the device, and returns it.
SharedMemory& place_near(const Device& device, SharedMemory& memory);

// New zeroed host memory, pinned near the device, for this rank alone.
Region private_host_region(Device& device, size_t bytes);

// Collective. `owner` creates zeroed host memory near its device, and every rank of its node pins
// it. The others get an empty region.
Region share_host_region(Bootstrap& bootstrap, const Roster& roster, Device& device, int owner,
                         size_t bytes);

// Collective. Each rank gives `bytes` of device memory; the result is indexed by rank. A passive or
// remote peer gets `stand_in_bytes` of host memory instead.
std::vector<Region> share_device_regions(Bootstrap& bootstrap, BootstrapStep step,
                                         const Roster& roster, Device& device,
                                         const std::shared_ptr<DeviceMemory>& mine, size_t bytes,
                                         size_t stand_in_bytes);

}  // namespace ferry
