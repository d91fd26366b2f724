#include <ferry/topology.h>

#include <memory>

#include "tests/runtime/topology/fixtures.hpp"

extern "C" int engine_from_c(const char* machine, int from, int to);

namespace ferry::test {
namespace {

using Handle = std::unique_ptr<ferry_topology, decltype(&ferry_topology_destroy)>;

Handle load(ferry_topology_options options) {
  options.size = sizeof(options);
  ferry_topology* topology = nullptr;
  EXPECT_EQ(ferry_topology_load(&options, &topology), FERRY_OK) << ferry_last_error();
  return {topology, ferry_topology_destroy};
}

TEST(TopologyApi, DescribesGpusAndLinks) {
  const Handle topology = load({.machine = "mi300x"});
  int32_t count = 0;
  ASSERT_EQ(ferry_topology_gpu_count(topology.get(), &count), FERRY_OK);
  EXPECT_EQ(count, 8);

  ferry_gpu_info gpu{sizeof(gpu)};
  ASSERT_EQ(ferry_topology_get_gpu(topology.get(), 4, &gpu), FERRY_OK);
  EXPECT_STREQ(gpu.pci, "0000:85:00.0");
  EXPECT_EQ(std::tuple(gpu.numa, gpu.partition, gpu.engines), std::tuple(1, FERRY_UNKNOWN, 16));

  ferry_link_info link{sizeof(link)};
  ASSERT_EQ(ferry_topology_get_link(topology.get(), 0, 2, &link), FERRY_OK);
  EXPECT_EQ(link.kind, FERRY_LINK_XGMI);
  EXPECT_EQ(link.bandwidth_mbps, 64000);
  EXPECT_EQ(link.engine, 12);
  EXPECT_STREQ(link.reason, "recommended by the driver");
  EXPECT_EQ(engine_from_c("mi300x", 2, 0), 10);
}

TEST(TopologyApi, AStructThatIsTooSmallIsRefusedAndNotWritten) {
  ferry_gpu_info gpu{.size = offsetof(ferry_gpu_info, numa), .numa = 77};
  ASSERT_EQ(ferry_topology_get_gpu(load({.machine = "mi300x"}).get(), 0, &gpu),
            FERRY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(gpu.device_id, 0);
  EXPECT_EQ(gpu.numa, 77);
}

TEST(TopologyApi, TheLiveMachineCanBeCapturedAndLoaded) {
  const ScratchFolder folder;
  ASSERT_EQ(ferry_topology_capture(load({}).get(), folder.path().c_str()), FERRY_OK);
  EXPECT_NE(load({.xml = (folder.path() / "hwloc.xml").c_str()}), nullptr);
}

TEST(TopologyApi, MistakesAreStatuses) {
  const Handle topology = load({.machine = "mi300x"});
  ferry_link_info link{sizeof(link)};
  EXPECT_EQ(ferry_topology_get_link(topology.get(), 0, 8, &link), FERRY_ERROR_INVALID_ARGUMENT);
  EXPECT_STREQ(ferry_last_error(), "there is no GPU 8: the topology has 8");
  EXPECT_EQ(ferry_topology_get_link(nullptr, 0, 0, &link), FERRY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(ferry_topology_get_gpu(topology.get(), 0, nullptr), FERRY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(ferry_topology_capture(topology.get(), nullptr), FERRY_ERROR_INVALID_ARGUMENT);

  const ferry_topology_options missing{.size = sizeof(missing), .xml = "no-such-file.xml"};
  ferry_topology* result = topology.get();
  EXPECT_EQ(ferry_topology_load(&missing, &result), FERRY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(result, nullptr);
}

}  // namespace
}  // namespace ferry::test
