// An NVML with six GPUs, on PCI buses 0x16 down to 0x11. GPUs 0 and 1 have two NVLinks to each
// other, 2 and 3 have four to switches, 4 is split into two MIG instances, and 5 is denied.
#include <cstdio>

#include "runtime/topology/cuda/nvml_abi.hpp"

using namespace ferry::nvml;

namespace {

constexpr unsigned kMigHandle = 100;

Device handle_of(uintptr_t index) { return reinterpret_cast<Device>(index + 1); }
unsigned index_of(Device device) { return reinterpret_cast<uintptr_t>(device) - 1; }

Result describe(unsigned index, PciInfo* pci) {
  *pci = {.bus = 0x16 - index, .device_and_vendor_id = 0x233010de};
  std::snprintf(pci->bus_id, sizeof(pci->bus_id), "00000000:%02X:00.0", pci->bus);
  return kSuccess;
}

template <typename T>
Result answer(T* out, T value) {
  *out = value;
  return kSuccess;
}

}  // namespace

extern "C" {

Result nvmlInit_v2() { return kSuccess; }
Result nvmlDeviceGetCount_v2(unsigned* count) { return answer(count, 6U); }

Result nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device) {
  constexpr Result kNoPermission = 4;
  return index == 5 ? kNoPermission : answer(device, handle_of(index));
}

Result nvmlDeviceGetName(Device device, char* name, unsigned bytes) {
  std::snprintf(name, bytes, "%s", index_of(device) == kMigHandle ? "Slice" : "Whole <GPU>");
  return kSuccess;
}

Result nvmlDeviceGetMemoryInfo(Device device, Memory* memory) {
  return answer(memory, {.total = uint64_t{index_of(device) == kMigHandle ? 10U : 80U} << 30});
}

Result nvmlDeviceGetPciInfo_v3(Device device, PciInfo* pci) {
  return describe(index_of(device), pci);
}

Result nvmlDeviceGetFieldValues(Device device, int, FieldValue* field) {
  const unsigned known = index_of(device) < 2 ? kFieldCommonLinkMbps : kFieldLinkMbps;
  if (field->field != known) return answer(&field->result, kNotSupported);
  return answer(&field->value, uint64_t{25000});
}

Result nvmlDeviceGetNvLinkState(Device device, unsigned link, int* enabled) {
  if (index_of(device) >= 4) return kNotSupported;
  return link >= 18 ? kInvalidArgument
                    : answer<int>(enabled, link < (index_of(device) < 2 ? 2 : 4));
}

Result nvmlDeviceGetNvLinkRemoteDeviceType(Device device, unsigned, int* type) {
  return answer(type, index_of(device) < 2 ? kRemoteIsGpu : kRemoteIsSwitch);
}

Result nvmlDeviceGetNvLinkRemotePciInfo_v2(Device device, unsigned, PciInfo* pci) {
  return describe(1 - index_of(device), pci);
}

Result nvmlDeviceGetMigMode(Device device, unsigned* current, unsigned*) {
  return answer<unsigned>(current, index_of(device) == 4);
}

Result nvmlDeviceGetMaxMigDeviceCount(Device, unsigned* count) { return answer(count, 7U); }

Result nvmlDeviceGetMigDeviceHandleByIndex(Device, unsigned slot, Device* instance) {
  constexpr Result kNotFound = 6;
  return slot < 2 ? answer(instance, handle_of(kMigHandle)) : kNotFound;
}

}  // extern "C"
