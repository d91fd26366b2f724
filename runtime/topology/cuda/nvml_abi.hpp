// The few documented NVML types and constants that Ferry uses. They are declared here because
// NVML ships with the driver, while its header is an optional part of the toolkit.
#pragma once

#include <cstdint>

namespace ferry::nvml {

using Device = struct OpaqueDevice*;
using Result = int;

inline constexpr Result kSuccess = 0;
inline constexpr Result kInvalidArgument = 2;
inline constexpr Result kNotSupported = 3;

inline constexpr unsigned kNameBytes = 96;
inline constexpr unsigned kMaxLinks = 36;
inline constexpr unsigned kScopeNumaNode = 0;
inline constexpr int kRemoteIsGpu = 0;
inline constexpr int kRemoteIsSwitch = 2;
inline constexpr unsigned kFieldLinkMbps = 164;       // NVML_FI_DEV_NVLINK_GET_SPEED
inline constexpr unsigned kFieldCommonLinkMbps = 90;  // NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON

struct PciInfo {  // nvmlPciInfo_t
  char legacy_bus_id[16];
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_and_vendor_id;
  unsigned subsystem_id;
  char bus_id[32];
};

struct Memory {  // nvmlMemory_t
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

struct FieldValue {  // nvmlFieldValue_t
  unsigned field;
  unsigned scope;
  int64_t timestamp;
  int64_t latency;
  int value_type;
  Result result;
  uint64_t value;
};

static_assert(sizeof(PciInfo) == 68 && sizeof(FieldValue) == 40);

}  // namespace ferry::nvml
