#include "runtime/topology/sources.hpp"
#include "tests/runtime/topology/fixtures.hpp"

namespace ferry::test {
namespace {

TopologySources with_fake_nvml(const std::string& xml) {
  return {.hwloc = read_hwloc_xml(ScratchFolder().write("m.xml", xml)),
          .devices = query_nvml(FERRY_FAKE_NVML)};
}

// In PCI order: two MIG instances, the switched pair, the direct pair.
void expect_fake_machine(const Topology& topology) {
  ASSERT_EQ(topology.gpus.size(), 6);
  EXPECT_EQ(topology.gpus[1].partition, 1);
  EXPECT_EQ(topology.gpus[1].memory_bytes, uint64_t{10} << 30);
  EXPECT_EQ(to_string(topology.gpus[5].pci), "0000:16:00.0");
  EXPECT_EQ(topology.gpus[5].name, "Whole <GPU>");
  EXPECT_EQ(topology.link(0, 1).kind, LinkKind::kUnknown);
  EXPECT_EQ(topology.link(2, 3).path, LinkPath::kSwitched);
  EXPECT_EQ(topology.link(2, 3).mbps, 100000);
  EXPECT_EQ(topology.link(3, 4).kind, LinkKind::kPcie);
  EXPECT_EQ(topology.link(4, 5).path, LinkPath::kDirect);
  EXPECT_EQ(topology.link(4, 5).mbps, 50000);
}

TEST(Nvml, AMissingLibraryGivesNoDevices) {
  EXPECT_TRUE(query_nvml("libferry-no-such-library.so").empty());
}

TEST(Nvml, AGuestWithoutAPciTreeStillHasItsGpus) {
  const Topology topology = merge_sources(with_fake_nvml(machine_xml("")));
  expect_fake_machine(topology);
  EXPECT_EQ(topology.gpus.at(5).numa, std::nullopt);
}

TEST(Nvml, ThePciTreeAddsLocalityButNoDeniedDevice) {
  std::string devices;
  for (int bus = 0x11; bus <= 0x16; ++bus) devices += pci_device(bus, "0302 [10de:2330]");
  const Topology topology = merge_sources(with_fake_nvml(machine_xml("", devices)));
  expect_fake_machine(topology);
  for (const Gpu& gpu : topology.gpus) EXPECT_EQ(gpu.numa, 1);
  EXPECT_TRUE(topology.notes.at(0).ends_with("0000:11:00.0"));
}

TEST(Nvml, ACaptureKeepsWhatTheDriverSaid) {
  const auto sources = std::make_shared<const TopologySources>(with_fake_nvml(machine_xml("")));
  const ScratchFolder folder;
  capture_machine({{}, sources}, folder.path());
  const Machine copy = load_machine({.xml = folder.path() / "hwloc.xml"});
  EXPECT_TRUE(copy.sources->devices == sources->devices);
  expect_fake_machine(copy.topology);
}

}  // namespace
}  // namespace ferry::test
