// Partitions in hwloc XML.
#include "runtime/topology/placement.hpp"
#include "tests/runtime/topology/fixtures.hpp"

namespace ferry::test {
namespace {

constexpr const char* kMi300 = "1200 [1002:74a1]";

std::string os_device(std::string_view name, int gp_index, std::string_view infos = "") {
  return fmt::format(R"(<object type="OSDev" gp_index="{}" name="{}" osdev_type="1">{}</object>)",
                     gp_index, name, infos);
}

std::string os_devices(std::string_view names) {
  static int gp_index = 5000;
  std::string xml;
  for (const std::string_view name : split_words(names)) xml += os_device(name, ++gp_index);
  return xml;
}

std::string info(std::string_view name, int value) {
  return fmt::format(R"(<info name="{}" value="{}"/>)", name, value);
}

std::string package(int bus, std::string_view class_and_ids, const std::string& devices) {
  return replaced(pci_device(bus, class_and_ids), "</object>", devices + "</object>");
}

// As "BUS.PARTITION", or "BUS" for a whole device.
std::string list(const Topology& topology) {
  std::string text;
  for (const Gpu& gpu : topology.gpus) {
    text += fmt::format("{}{}", text.empty() ? "" : " ", gpu.pci.bus);
    if (gpu.partition) text += fmt::format(".{}", *gpu.partition);
  }
  return text;
}

TEST(XmlPartitions, TheLibraryThatListsTheMostCounts) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"rsmi0 rsmi1 rsmi2", "1.0 1.1 1.2"},
      {"opencl0d0 opencl0d1", "1.0 1.1"},
      {"rsmi0 opencl0d0 rsmi1 opencl0d1", "1.0 1.1"},
      {"rsmi0 opencl0d0 opencl0d1", "1.0 1.1"},
      {"rsmi0 opencl0d0 opencl1d0", "1"},
      {"rsmi0 rsmi0", "1"},
      {"rsmi0 renderD128 renderD129 card1 card2", "1"}};
  for (const auto& [names, gpus] : cases) {
    EXPECT_EQ(list(load_xml(machine_xml(package(1, kMi300, os_devices(names))))), gpus) << names;
  }
}

TEST(XmlPartitions, EachHasItsOwnSize) {
  const std::string devices = os_device("opencl0d10", 1 << 12, info("OpenCLComputeUnits", 76)) +
                              os_device("opencl0d9", 1 << 13, info("OpenCLComputeUnits", 38)) +
                              os_device("rsmi0", 1 << 14, info("RSMIVRAMSize", 192));
  const Topology topology = load_xml(machine_xml("", package(1, kMi300, devices)));
  EXPECT_EQ(topology.gpus.at(0).compute_units, 38);
  EXPECT_EQ(topology.gpus.at(1).compute_units, 76);
  EXPECT_EQ(topology.gpus[0].memory_bytes, std::nullopt);
  EXPECT_EQ(topology.gpus[1].numa, 1);
  EXPECT_EQ(topology.gpus[1].name, "AMD Instinct MI300X");
}

TEST(XmlPartitions, ThoseOutsideTheirPciDeviceCountToo) {
  const auto machine = [](const char* part) {
    return machine_xml(package(1, part, os_devices("rsmi0")) + os_devices("rsmi1 rsmi3"),
                       package(2, part, os_devices("rsmi2")));
  };
  EXPECT_EQ(list(load_xml(machine(kMi300))), "1.0 1.1 2.0 2.1");
  EXPECT_EQ(list(load_xml(machine("0380 [1002:7408]"))), "1 2");
}

TEST(XmlPartitions, EachHasItsOwnLinksAndPlacement) {
  const Topology topology = load_xml(
      machine_xml(package(1, kMi300, os_device("rsmi0", 100) + os_device("rsmi1", 101)),
                  package(2, kMi300, os_device("rsmi2", 102)),
                  matrix("XGMIHops", "OSDev:102 OSDev:100 OSDev:101", "0 1 2  1 0 1  2 1 0")));
  ASSERT_EQ(list(topology), "1.0 1.1 2");
  EXPECT_EQ(topology.link(0, 2).path, LinkPath::kUnknown);
  const std::vector<DeviceAddress> ranks = {{{0, 1, 0, 1}}, {{0, 1, 0, 0}}, {{0, 2, 0, 0}}};
  const std::vector<Placement> placements = place_rank(topology, ranks, 0);
  EXPECT_EQ(placements[1].link.kind, LinkKind::kXgmi);
  EXPECT_EQ(placements[1].link.path, LinkPath::kSamePackage);
  EXPECT_EQ(placements[2].link.path, LinkPath::kIndirect);
}

TEST(XmlPartitions, MigInstancesHaveNoNvlink) {
  constexpr const char* kH100 = "0302 [10de:2330]";
  const Topology topology = load_xml(
      machine_xml(package(1, kH100, os_device("nvml0", 100) + os_devices("cuda0 cuda1")),
                  package(2, kH100, os_device("nvml1", 101) + os_devices("cuda2 opencl0d0")),
                  matrix("NVLinkBandwidth", "OSDev:100 OSDev:101", "1000000 50000 50000 1000000")));
  ASSERT_EQ(list(topology), "1.0 1.1 2");
  EXPECT_EQ(topology.find({{0, 1, 0, 1}}), 1);
  EXPECT_EQ(topology.link(0, 1).kind, LinkKind::kUnknown);
  EXPECT_EQ(topology.link(2, 1).kind, LinkKind::kUnknown);
}

TEST(XmlPartitions, JoinKfdsOneForOne) {
  const KfdFolder kfd;
  for (int node = 1; node <= 2; ++node) kfd.gpu(node, 1, kMi300xPartition, node - 1);
  const std::string devices = os_device("rsmi0", 100, info("RSMIVRAMSize", 1)) +
                              os_device("rsmi1", 101, info("RSMIVRAMSize", 2));
  const ScratchFolder folder;
  const std::string xml =
      machine_xml(package(1, kMi300, devices), package(2, kMi300, os_devices("rsmi2 rsmi3")));
  const Topology topology =
      load_machine({.xml = folder.write("machine.xml", xml), .kfd = kfd.path()}).topology;
  ASSERT_EQ(list(topology), "1.0 1.1");
  EXPECT_EQ(topology.gpus[0].memory_bytes, 1024);
  EXPECT_EQ(topology.gpus[1].memory_bytes, 2048);
  ASSERT_EQ(topology.notes.size(), 1);
  EXPECT_TRUE(topology.notes[0].ends_with("left out: 0000:02:00.0")) << topology.notes[0];
}

TEST(XmlPartitions, CountTowardsTheLimit) {
  std::string names;
  for (size_t index = 0; index <= kMaxGpus; ++index) names += fmt::format("rsmi{} ", index);
  const std::string xml = machine_xml(package(1, kMi300, os_devices(names)));
  EXPECT_TRUE(is_refused([&] { load_xml(xml); }, "limit is 256"));
}

}  // namespace
}  // namespace ferry::test
