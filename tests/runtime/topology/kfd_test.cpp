#include "tests/runtime/topology/fixtures.hpp"

namespace ferry::test {
namespace {

TEST(Kfd, PartitionInTheFunctionBitsJoinsItsPackage) {
  const KfdFolder kfd;
  for (int i = 0; i < 4; ++i) kfd.gpu(1 + i, 0x85, kMi300xPartition, i);
  kfd.xgmi(1, 4, 13);
  const std::string xml = kfd.write("m.xml", machine_xml("", pci_device(0x85, "1200 [1002:74a1]")));
  const Topology topology = load_machine({xml, kfd.path()}).topology;

  ASSERT_EQ(topology.gpus.size(), 4);
  EXPECT_EQ(topology.find({.pci = {0, 0x85, 0, 3}}), 3);
  EXPECT_EQ(topology.find({.pci = {0, 0x85, 0, 5}}), std::nullopt);
  EXPECT_EQ(to_string(topology.gpus[3].pci), "0000:85:00.0");
  EXPECT_EQ(topology.gpus[3].partition, 3);
  EXPECT_EQ(topology.gpus[3].numa, 1);
  EXPECT_EQ(topology.link(0, 3).path, LinkPath::kSamePackage);
  EXPECT_EQ(load_machine({xml}).topology.find({.pci = {0, 0x85, 0, 3}}), 0);
}

TEST(Kfd, PartitionsWithOneAddressAreNumberedInOrder) {
  const KfdFolder kfd;
  for (int node = 1; node <= 3; ++node) kfd.gpu(node, 5, kMi300xPartition);
  const Topology topology = kfd.load();
  ASSERT_EQ(topology.gpus.size(), 3);
  EXPECT_EQ(topology.gpus[2].partition, 2);
  EXPECT_EQ(topology.find({{0, 5, 0, 0}, 1003}), 2);
}

TEST(Kfd, ARealFunctionIsKept) {
  const KfdFolder kfd;
  kfd.gpu(1, 5, kMi210, 1);
  const Gpu gpu = kfd.load().gpus.at(0);
  EXPECT_EQ(to_string(gpu.pci), "0000:05:00.1");
  EXPECT_EQ(gpu.partition, std::nullopt);
}

TEST(Kfd, WeightTellsIndirectLinks) {
  const KfdFolder kfd;
  for (int node = 1; node <= 4; ++node) kfd.gpu(node, node, kMi210);
  kfd.xgmi(1, 2, 15, "max_bandwidth 50000\n");
  kfd.xgmi(1, 3, 30, "max_bandwidth 0\n");
  const Topology topology = kfd.load();
  EXPECT_EQ(topology.link(0, 1).path, LinkPath::kDirect);
  EXPECT_EQ(topology.link(0, 1).mbps, 50000);
  EXPECT_EQ(topology.link(0, 2).path, LinkPath::kIndirect);
  EXPECT_EQ(topology.link(0, 2).mbps, std::nullopt);
  EXPECT_EQ(topology.link(0, 3).kind, LinkKind::kUnknown);
}

TEST(Kfd, AContainerShowsTheNodesThatItLeaves) {
  const KfdFolder kfd;
  std::string devices;
  for (int node = 1; node <= 6; ++node) {
    kfd.gpu(node, node, kMi210);
    devices += pci_device(node, "0380 [1002:740f]");
    if (node > 1) node <= 3 ? kfd.xgmi(1, node, 15) : kfd.pcie(1, node);
  }
  std::filesystem::remove(kfd.path() / "nodes/2/properties");
  kfd.write("nodes/4/properties", "");
  kfd.write("nodes/1/p2p_links/4/properties", "");
  std::filesystem::remove_all(kfd.path() / "nodes/5");

  for (const std::string& xml : {std::string(), kfd.write("m.xml", machine_xml(devices))}) {
    const Topology topology = load_machine({xml, kfd.path()}).topology;
    ASSERT_EQ(topology.gpus.size(), 3);
    EXPECT_EQ(topology.gpus[2].kfd_node, 6);
    EXPECT_EQ(topology.link(0, 1).kind, LinkKind::kXgmi);
    EXPECT_EQ(topology.link(0, 2).kind, LinkKind::kPcie);
    EXPECT_TRUE(topology.notes.at(0).ends_with("left out: 2 4"));
  }
}

TEST(Kfd, NodesAreInNumericOrderAndRepeatsAreDropped) {
  const KfdFolder kfd;
  kfd.gpu(10, 1, "");
  kfd.gpu(9, 2, "");
  kfd.gpu(11, 1, "");
  kfd.write("nodes/11/gpu_id", "1010\n");
  const Topology topology = kfd.load();
  ASSERT_EQ(topology.gpus.size(), 2);
  EXPECT_EQ(topology.gpus[0].kfd_node, 9);
  EXPECT_FALSE(topology.gpus[0].engines);
  EXPECT_FALSE(topology.gpus[0].numa);
  EXPECT_EQ(topology.notes.size(), 1);
}

TEST(Kfd, FilesLoadAsToolsSaveThem) {
  const KfdFolder kfd;
  const std::string clean = "simd_count 8\nlocation_id 1280\nhive_id 18091350218769748594\n";
  for (const std::string& text : {"\xef\xbb\xbf" + clean, replaced(clean, "\n", "\r\n"),
                                  replaced(clean, " ", "\t "), clean + std::string(4000, '\0'),
                                  clean.substr(0, clean.size() - 1), "new_key -1\n" + clean}) {
    kfd.write("nodes/1/properties", text);
    EXPECT_EQ(kfd.load().gpus.at(0).hive_id, 18091350218769748594U);
  }
  EXPECT_EQ(load_machine({.kfd = kfd.path() / "nodes"}).topology.gpus.size(), 1);
}

TEST(Kfd, DamageIsRefusedWithItsCause) {
  const KfdFolder kfd;
  const auto load = [&] { kfd.load(); };
  kfd.write("nodes/1/properties", "cpu_cores_count 0\nsimd_count 8\n");
  EXPECT_TRUE(is_refused(load, "nodes/1/properties has no location_id"));
  kfd.write("nodes/1/properties", "simd_count 8\nlocation_id 0x500\n");
  EXPECT_TRUE(is_refused(load, "'location_id 0x500' should give a whole number"));
  kfd.gpu(1, 5, "num_sdma_engines 9999\n");
  EXPECT_TRUE(is_refused(load, "num_sdma_engines"));
  kfd.write("nodes/1/properties", std::string(17 << 10, 'x'));
  EXPECT_TRUE(is_refused(load, "limit of 16 KiB"));
  EXPECT_TRUE(is_refused([] { load_machine({.kfd = ScratchFolder().path()}); }, "not a copy of"));
  EXPECT_TRUE(is_refused([&] { load_machine({.kfd = kfd.write("k.tgz", "x")}); }, "unpack"));
}

TEST(Kfd, TooManyGpusAreRefused) {
  const KfdFolder kfd;
  for (size_t node = 1; node <= kMaxGpus + 1; ++node) kfd.gpu(node, node % 256, "");
  EXPECT_TRUE(is_refused([&] { kfd.load(); }, "limit of 256 GPUs"));
}

TEST(Kfd, AnotherMachinesXmlIsRefused) {
  const KfdFolder kfd;
  kfd.gpu(1, 5, kMi210);
  const std::string xml = kfd.write("m.xml", machine_xml(pci_device(5, "1200 [1002:74a1]")));
  EXPECT_TRUE(is_refused([&] { load_machine({xml, kfd.path()}); }, "different machines"));
}

}  // namespace
}  // namespace ferry::test
