// Captures of real machines, which are kept beside the source tree. The tests skip without them.
#include <functional>

#include "runtime/topology/placement.hpp"
#include "tests/runtime/topology/fixtures.hpp"

namespace ferry::test {
namespace {

using LinkOf = std::function<Link(size_t from, size_t to)>;

void expect_links(const Topology& topology, const LinkOf& expected) {
  const auto facts = [](const Link& link) {
    return std::tuple(link.kind, link.path, link.mbps, link.weight, link.engine_mask);
  };
  for (size_t from = 0; from < topology.gpus.size(); ++from) {
    for (size_t to = 0; to < topology.gpus.size(); ++to) {
      if (from == to) continue;
      ASSERT_EQ(facts(topology.link(from, to)), facts(expected(from, to))) << from << " to " << to;
    }
  }
}

// What the GPUs of one XML file have in common, and each one's bus and NUMA node.
void expect_gpus(const Topology& topology, uint32_t device_id, uint64_t pcie_mbps,
                 const std::vector<uint32_t>& buses, const std::vector<int>& numa) {
  ASSERT_EQ(topology.gpus.size(), buses.size());
  for (size_t i = 0; i < buses.size(); ++i) {
    const Gpu& gpu = topology.gpus[i];
    EXPECT_EQ(gpu.pci, (PciAddress{0, buses[i], 0, 0})) << i;
    EXPECT_EQ(gpu.numa, numa[i]) << i;
    EXPECT_EQ(gpu.device_id, device_id);
    EXPECT_EQ(gpu.host_link_mbps, pcie_mbps);
  }
}

Link unknown_link(size_t /*from*/, size_t /*to*/) { return {}; }

constexpr std::array<uint32_t, 8> kMi300xBuses = {0x05, 0x27, 0x47, 0x65, 0x85, 0xa7, 0xc7, 0xe5};

class Captures : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::is_directory(FERRY_CAPTURES)) GTEST_SKIP() << "no " FERRY_CAPTURES;
  }

  static std::string xml(std::string_view name) {
    return fmt::format("{}/hwloc/{}.xml", FERRY_CAPTURES, name);
  }
  static Topology from_xml(std::string_view name) { return load_machine({xml(name)}).topology; }

  std::filesystem::path unpack(std::string_view name) const {
    setenv("ARCHIVE", fmt::format("{}/kfd/{}.tar.gz", FERRY_CAPTURES, name).c_str(), 1);
    setenv("FOLDER", folder_.path().c_str(), 1);
    // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed, and paths are variables.
    EXPECT_EQ(std::system(R"(tar -xzf "$ARCHIVE" -C "$FOLDER")"), 0);
    return folder_.path() / name;
  }

 private:
  ScratchFolder folder_;
};

TEST_F(Captures, Mi250x) {
  const Topology topology = from_xml("amd-mi250x-tioga");
  expect_gpus(topology, 0x7408, 31508, {0xc1, 0xc6, 0xc9, 0xce, 0xd1, 0xd6, 0xd9, 0xde},
              {3, 3, 1, 1, 0, 0, 2, 2});
  expect_links(topology, [](size_t, size_t) {
    return Link{LinkKind::kXgmi, LinkPath::kUnknown, 100000};
  });
}

TEST_F(Captures, Mi300xPciOnly) {
  const Topology topology = from_xml("amd-mi300x-8gpu-supermicro");
  expect_gpus(topology, 0x74a1, 63015, {kMi300xBuses.begin(), kMi300xBuses.end()},
              {0, 0, 0, 0, 1, 1, 1, 1});
  expect_links(topology, unknown_link);
}

TEST_F(Captures, Dgx2InBothFormats) {
  for (const char* name : {"nvidia-dgx2-v100-nvswitch", "nvidia-dgx2-v100-nvswitch-xml3"}) {
    const Topology topology = from_xml(name);
    expect_gpus(topology, 0x1db8, 15754,
                {0x34, 0x36, 0x39, 0x3b, 0x57, 0x59, 0x5c, 0x5e, 0xb7, 0xb9, 0xbc, 0xbe, 0xe0, 0xe2,
                 0xe5, 0xe7},
                {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1});
    expect_links(topology, [](size_t from, size_t to) {
      return from / 8 == to / 8 ? Link{LinkKind::kNvlink, LinkPath::kSwitched, 150000} : Link{};
    });
  }
}

TEST_F(Captures, H200WithAndWithoutItsMatrix) {
  const Topology linked = from_xml("nvidia-h200-4gpu-nvlink");
  const Topology bare = from_xml("nvidia-h200-4gpu-pci-only");
  for (const Topology* topology : {&linked, &bare}) {
    expect_gpus(*topology, 0x2335, 63015, {0x06, 0x16, 0x96, 0xe6}, {1, 2, 6, 7});
  }
  expect_links(linked, [](size_t, size_t) {
    return Link{LinkKind::kNvlink, LinkPath::kDirect, 150000};
  });
  expect_links(bare, unknown_link);
}

TEST_F(Captures, H100WithCommentsAndNoCpus) {
  const Topology topology = from_xml("nvidia-h100-8gpu-aws-p5");
  expect_gpus(topology, 0x2330, 63015, {0x53, 0x64, 0x75, 0x86, 0x97, 0xa8, 0xb9, 0xca},
              {0, 0, 0, 0, 1, 1, 1, 1});
  expect_links(topology, unknown_link);
}

TEST_F(Captures, CpuOnly) { EXPECT_TRUE(from_xml("cpu-only-quartz").gpus.empty()); }

TEST_F(Captures, Mi300xInCpxModeAloneAndJoined) {
  const std::string kfd = unpack("mi300x-8gpu-cpx");
  for (const std::string& file : {std::string(), xml("amd-mi300x-8gpu-supermicro")}) {
    const Topology topology = load_machine({file, kfd}).topology;
    ASSERT_EQ(topology.gpus.size(), 63);
    for (int i = 0; i < 63; ++i) {
      const Gpu& gpu = topology.gpus[i];
      EXPECT_EQ(gpu.pci, (PciAddress{0, kMi300xBuses[i / 8], 0, 0}));
      EXPECT_EQ(std::tuple(gpu.kfd_node, gpu.partition, gpu.kfd_cpu_node, gpu.render_minor),
                std::tuple(i + 2, i % 8, i / 32, i + 128));
      EXPECT_EQ(gpu.numa, file.empty() ? std::nullopt : std::optional(i / 32));
      EXPECT_EQ(std::tuple(gpu.gfx_version, gpu.compute_units, gpu.host_link_mbps, gpu.hive_id),
                std::tuple(90402, 38, 64000U, 15188982192727901047U));
      const SdmaEngines engines = gpu.engines.value_or(SdmaEngines{});
      EXPECT_EQ(std::tuple(engines.host, engines.xgmi, engines.queues_each), std::tuple(2, 0, 8));
    }
    expect_links(topology, [](size_t from, size_t to) {
      if (from / 8 != to / 8) return Link{.kind = LinkKind::kXgmi, .weight = 41, .engine_mask = 3};
      return Link{LinkKind::kXgmi, LinkPath::kSamePackage, 819200, false, true, 13, 3};
    });
    EXPECT_EQ(topology.find({.pci = {0, 0x85, 0, 3}}), 37 - 2);
  }
}

TEST_F(Captures, Mi210InTwoHives) {
  const std::filesystem::path kfd = unpack("mi210-8gpu-two-hives");
  const Topology topology = load_machine({.kfd = kfd}).topology;
  const std::vector<uint32_t> buses = {0x63, 0x43, 0x03, 0x26, 0xe3, 0xc3, 0x83, 0xa3};
  ASSERT_EQ(topology.gpus.size(), 8);
  for (int i = 0; i < 8; ++i) {
    const Gpu& gpu = topology.gpus[i];
    EXPECT_EQ(gpu.pci, (PciAddress{0, buses[i], 0, 0}));
    EXPECT_EQ(std::tuple(gpu.kfd_cpu_node, gpu.render_minor, gpu.compute_units, gpu.host_link_mbps),
              std::tuple(i / 4, i + 128, 104, 32000U));
    EXPECT_EQ(gpu.hive_id, i < 4 ? 12609507387757274807U : 18091350218769748594U);
    EXPECT_EQ(gpu.engines.value_or(SdmaEngines{}).xgmi, 3);
  }
  expect_links(topology, [](size_t from, size_t to) {
    if (from / 4 == to / 4)
      return Link{LinkKind::kXgmi, LinkPath::kDirect, 50000, false, true, 15, 28};
    return Link{.kind = LinkKind::kPcie, .weight = 72, .engine_mask = from < 4 ? 0U : 3U};
  });

  for (const int node : {3, 5, 6, 8, 9}) {
    std::filesystem::remove(kfd / fmt::format("nodes/{}/properties", node));
  }
  const Topology container = load_machine({.kfd = kfd}).topology;
  ASSERT_EQ(container.gpus.size(), 3);
  EXPECT_EQ(container.link(0, 1).kind, LinkKind::kXgmi);
  EXPECT_EQ(container.link(0, 2).kind, LinkKind::kPcie);
}

TEST_F(Captures, Vega10ListedTwice) {
  const Topology topology = load_machine({.kfd = unpack("vega10-old-kernel")}).topology;
  ASSERT_EQ(topology.gpus.size(), 1);
  const Gpu& gpu = topology.gpus[0];
  EXPECT_EQ(to_string(gpu.pci), "0000:19:00.0");
  EXPECT_EQ(std::tuple(gpu.device_id, gpu.gpu_id, gpu.compute_units, gpu.kfd_cpu_node),
            std::tuple(0x6860U, 13261U, 64, 0));
  EXPECT_FALSE(gpu.engines || gpu.hive_id || gpu.gfx_version);
  EXPECT_EQ(place_gpu(topology, 0)[0].engine, std::nullopt);
}

}  // namespace
}  // namespace ferry::test
