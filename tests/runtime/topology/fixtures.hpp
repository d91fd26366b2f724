// Small machines, written as hwloc and KFD write them.
#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "runtime/topology/machine.hpp"
#include "tests/scratch_folder.hpp"

namespace ferry::test {

constexpr const char* kMi300x =
    "gfx_target_version 90402\ndevice_id 29857\nnum_sdma_engines 2\nnum_sdma_xgmi_engines 14\n"
    "num_sdma_queues_per_engine 8\n";
constexpr const char* kMi300xPartition =
    "gfx_target_version 90402\ndevice_id 29857\nnum_sdma_engines 2\nnum_sdma_xgmi_engines 0\n"
    "num_sdma_queues_per_engine 8\n";
constexpr const char* kMi308x =
    "gfx_target_version 90402\ndevice_id 29858\nnum_sdma_engines 2\nnum_sdma_xgmi_engines 6\n";
constexpr const char* kMi210 =
    "gfx_target_version 90010\ndevice_id 29711\nnum_sdma_engines 2\nnum_sdma_xgmi_engines 3\n"
    "num_sdma_queues_per_engine 8\n";

// Node 0 is a CPU.
class KfdFolder : public ScratchFolder {
 public:
  KfdFolder() { write("nodes/0/properties", "cpu_cores_count 4\nsimd_count 0\n"); }

  void gpu(int node, int bus, std::string_view part, int function = 0) const {
    write(fmt::format("nodes/{}/properties", node),
          fmt::format("simd_count 32\nsimd_per_cu 4\nlocation_id {}\ndrm_render_minor {}\n{}",
                      bus << 8 | function, 127 + node, part));
    write(fmt::format("nodes/{}/gpu_id", node), fmt::format("{}\n", 1000 + node));
  }

  void xgmi(int from, int to, int weight, std::string_view more = "") const {
    write(fmt::format("nodes/{}/io_links/{}/properties", from, to),
          fmt::format("type 11\nnode_to {}\nweight {}\n{}", to, weight, more));
  }

  void pcie(int from, int to, std::string_view more = "") const {
    write(fmt::format("nodes/{}/p2p_links/{}/properties", from, to),
          fmt::format("type 2\nnode_to {}\nweight 72\n{}", to, more));
  }

  Topology load() const { return load_machine({.kfd = path()}).topology; }
};

inline std::string mask(uint64_t engines) {
  return fmt::format("recommended_sdma_engine_id_mask {}\n", engines);
}

// The device has gp_index 1000 + `bus`, and its OS device 2000 + `bus`.
inline std::string pci_device(int bus, std::string_view class_and_ids,
                              std::string_view os_device = "", std::string_view infos = "") {
  std::string xml =
      fmt::format(R"(<object type="PCIDev" gp_index="{}" pci_busid="0000:{:02x}:00.0" )"
                  R"(pci_type="{} [0000:0000] 00" pci_link_speed="31.507692">)",
                  1000 + bus, bus, class_and_ids);
  if (!os_device.empty()) {
    xml += fmt::format(R"(<object type="OSDev" gp_index="{}" name="{}" osdev_type="1">{}</object>)",
                       2000 + bus, os_device, infos);
  }
  return xml + "</object>\n";
}

inline std::string matrix(std::string_view name, std::string_view indexes,
                          std::string_view values) {
  return fmt::format(
      "<distances2hetero nbobjs=\"{}\" kind=\"25\" name=\"{}\">\n<indexes>{}</indexes>\n"
      "<u64values>{}</u64values>\n</distances2hetero>\n",
      split_words(indexes).size(), name, indexes, values);
}

// Two packages, each with one CPU and one NUMA node, and the given devices.
inline std::string machine_xml(std::string_view near_node0, std::string_view near_node1 = "",
                               std::string_view matrices = "") {
  std::string xml =
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n"
      "<topology version=\"2.0\">\n"
      "<object type=\"Machine\" cpuset=\"0x3\" nodeset=\"0x3\" gp_index=\"1\">\n";
  for (int i = 0; i < 2; ++i) {
    const std::string place =
        fmt::format(R"(os_index="{0}" cpuset="{1:#x}" nodeset="{1:#x}")", i, 1 << i);
    xml += fmt::format(
        "<object type=\"Package\" {0} gp_index=\"1{1}\">\n"
        "<object type=\"NUMANode\" {0} gp_index=\"2{1}\"/>\n"
        "<object type=\"PU\" {0} gp_index=\"3{1}\"/>\n{2}</object>\n",
        place, i, i == 0 ? near_node0 : near_node1);
  }
  return fmt::format("{}</object>\n{}</topology>\n", xml, matrices);
}

inline Topology load_xml(std::string_view text) {
  return load_machine({.xml = ScratchFolder().write("machine.xml", text)}).topology;
}

inline std::string replaced(std::string text, std::string_view old, std::string_view with) {
  size_t at = text.find(old);
  EXPECT_NE(at, std::string::npos) << old;
  for (; at != std::string::npos; at = text.find(old, at + with.size())) {
    text.replace(at, old.size(), with);
  }
  return text;
}

template <typename Action>
testing::AssertionResult is_refused(Action&& action, std::string_view cause) {
  try {
    action();
  } catch (const Error& error) {
    const bool named = std::string_view(error.what()).find(cause) != std::string_view::npos;
    if (named && error.status() == FERRY_ERROR_INVALID_ARGUMENT) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "status " << error.status() << ": " << error.what();
  }
  return testing::AssertionFailure() << "accepted, where the cause is: " << cause;
}

}  // namespace ferry::test
