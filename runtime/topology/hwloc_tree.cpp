// Loading and saving hwloc trees.
#include <hwloc.h>

#include <new>

#include "base/error.hpp"
#include "base/file.hpp"
#include "runtime/topology/hwloc_source.hpp"
#include "runtime/topology/hwloc_xml.hpp"

namespace ferry {
namespace {

constexpr size_t kMaxXmlBytes = 16 << 20;
constexpr const char* kDeviceInfo = "FerryDevice";

HwlocTree new_tree() {
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) fail_errno("cannot start hwloc");
  HwlocTree tree(handle);
  // A GPU is near the same CPUs whether or not this process may use them.
  hwloc_topology_set_flags(handle, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  hwloc_topology_set_io_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_ALL);
  return tree;
}

}  // namespace

void HwlocDeleter::operator()(hwloc_topology* tree) const { hwloc_topology_destroy(tree); }
void HwlocDeleter::operator()(hwloc_bitmap_s* bitmap) const { hwloc_bitmap_free(bitmap); }

HwlocBitmap make_bitmap() {
  HwlocBitmap bitmap(hwloc_bitmap_alloc());
  if (!bitmap) throw std::bad_alloc();
  return bitmap;
}

HwlocTree read_live_hwloc() {
  HwlocTree tree = new_tree();
  // sysfs has all that is needed. These components start GPU runtimes, connect to displays, load
  // the PCI name database or move the calling thread over every CPU.
  for (const char* name : {"cuda", "nvml", "rsmi", "opencl", "levelzero", "gl", "pci", "x86"}) {
    hwloc_topology_set_components(tree.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, name);
  }
  hwloc_topology_set_cache_types_filter(tree.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(tree.get(), HWLOC_OBJ_OS_DEVICE, HWLOC_TYPE_FILTER_KEEP_NONE);
  if (hwloc_topology_load(tree.get()) != 0) fail_errno("hwloc cannot discover this machine");
  return tree;
}

HwlocTree read_hwloc_xml(const std::filesystem::path& path) {
  const auto text = read_file(path, kMaxXmlBytes);
  if (!text) {
    const std::string cause = std::generic_category().message(errno);
    fail(FERRY_ERROR_INVALID_ARGUMENT, "cannot read {}: {}", path.string(), cause);
  }
  const std::string xml = normalize_hwloc_xml(*text, path.string());
  HwlocTree tree = new_tree();
  if (hwloc_topology_set_xmlbuffer(tree.get(), xml.c_str(), static_cast<int>(xml.size() + 1)) !=
          0 ||
      hwloc_topology_load(tree.get()) != 0) {
    fail(FERRY_ERROR_INVALID_ARGUMENT,
         "{} is well-formed XML, but hwloc finds its objects inconsistent; "
         "HWLOC_XML_VERBOSE=1 shows where",
         path.string());
  }
  return tree;
}

std::string export_hwloc_xml(hwloc_topology* tree, const std::vector<DriverDevice>& devices) {
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_dup(&handle, tree) != 0) fail_errno("cannot copy the hwloc topology");
  const HwlocTree copy(handle);
  if (captured_devices(tree).empty()) {
    for (const DriverDevice& device : devices) {
      hwloc_obj_add_info(hwloc_get_root_obj(handle), kDeviceInfo, encode_device(device).c_str());
    }
  }
  char* buffer = nullptr;
  int bytes = 0;
  if (hwloc_topology_export_xmlbuffer(handle, &buffer, &bytes, 0) != 0) {
    fail_errno("cannot export the hwloc topology");
  }
  const auto release = [&](char* owned) { hwloc_free_xmlbuffer(handle, owned); };
  const std::unique_ptr<char, decltype(release)> owner(buffer, release);
  return buffer;
}

std::vector<DriverDevice> captured_devices(hwloc_topology* tree) {
  std::vector<DriverDevice> devices;
  const hwloc_obj* root = hwloc_get_root_obj(tree);
  for (unsigned i = 0; i < root->infos_count; ++i) {
    if (std::string_view(root->infos[i].name) == kDeviceInfo) {
      devices.push_back(decode_device(root->infos[i].value));
    }
  }
  return devices;
}

}  // namespace ferry
