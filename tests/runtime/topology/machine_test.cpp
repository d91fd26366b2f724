#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "runtime/topology/binding.hpp"
#include "runtime/topology/placement.hpp"
#include "tests/runtime/topology/fixtures.hpp"

namespace ferry::test {
namespace {

TEST(Machine, EveryThreadSeesOneLiveMachine) {
  std::array<const Machine*, 4> seen{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(seen.size());
    for (const Machine*& slot : seen) threads.emplace_back([&slot] { slot = &live_machine(); });
  }
  for (const Machine* machine : seen) EXPECT_EQ(machine, &live_machine());
  EXPECT_EQ(live_machine().topology.sources.at(0), "hwloc");
}

TEST(Machine, BuiltInNamesAreChecked) {
  EXPECT_TRUE(is_refused([] { load_machine({.builtin = "mi999"}); }, "the choice is mi300x"));
  EXPECT_TRUE(is_refused([] { load_machine({"a.xml", "", "mi300x"}); }, "cannot be joined"));
}

TEST(Capture, LoadsAsTheSameMachine) {
  const KfdFolder kfd;
  kfd.gpu(1, 1, kMi300x);
  kfd.gpu(3, 2, kMi300x);
  kfd.write("nodes/2/properties", "");
  kfd.xgmi(1, 3, 15, mask(1 << 12));
  const char* part = "1200 [1002:74a1]";
  const std::string xml = kfd.write("m.xml", machine_xml(pci_device(1, part), pci_device(2, part)));
  const Machine original = load_machine({xml, kfd.path()});
  const std::filesystem::path saved = kfd.path() / "saved";
  capture_machine(original, saved / "");

  const Topology copy = load_machine({saved / "hwloc.xml", saved / "kfd"}).topology;
  EXPECT_EQ(copy.notes, original.topology.notes);
  EXPECT_EQ(copy.gpus.at(1).numa, 1);
  EXPECT_EQ(copy.gpus.at(1).gpu_id, 1003);
  EXPECT_EQ(place_gpu(copy, 0)[1].engine, 12);
}

TEST(Capture, LeavesAFolderThatHoldsFilesAlone) {
  const ScratchFolder folder;
  const std::string file = folder.write("hwloc.xml", "mine");
  EXPECT_TRUE(is_refused([&] { capture_machine(live_machine(), folder.path()); }, "not an empty"));
  EXPECT_EQ(read_file(file, 100), "mine");
}

cpu_set_t affinity() {
  cpu_set_t cpus{};
  EXPECT_EQ(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
  return cpus;
}

TEST(Binding, AThreadStaysWithinItsAllowedCpus) {
  std::jthread([] {
    const cpu_set_t allowed = affinity();
    int cpu = 0;
    while (!CPU_ISSET(cpu, &allowed)) ++cpu;
    EXPECT_FALSE(bind_thread_near(Gpu{}));
    EXPECT_FALSE(bind_thread_near(DeviceAddress{}));
    EXPECT_TRUE(bind_thread_near(Gpu{.cpus = std::to_string(cpu)}));
    EXPECT_FALSE(bind_thread_near(Gpu{.cpus = std::to_string(cpu + 1)}));
    const cpu_set_t bound = affinity();
    EXPECT_EQ(CPU_COUNT(&bound), 1);
    EXPECT_TRUE(CPU_ISSET(cpu, &bound));
  }).join();
}

TEST(Binding, MemoryPrefersTheNearNode) {
  constexpr size_t kBytes = 1 << 16;
  void* range = mmap(nullptr, kBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(range, MAP_FAILED);
  EXPECT_FALSE(bind_memory_near(Gpu{}, range, kBytes));
  EXPECT_FALSE(bind_memory_near(Gpu{.numa = 4000}, range, kBytes));

  std::array<unsigned long, 16> nodes{};
  constexpr size_t kBits = sizeof(nodes) * 8;
  if (syscall(SYS_get_mempolicy, nullptr, nodes.data(), kBits, nullptr, MPOL_F_MEMS_ALLOWED) != 0 ||
      (nodes[0] & 1) == 0) {
    GTEST_SKIP() << "this process may not set a memory policy for node 0";
  }
  EXPECT_TRUE(bind_memory_near(Gpu{.numa = 0}, range, kBytes));
  int mode = MPOL_DEFAULT;
  ASSERT_EQ(syscall(SYS_get_mempolicy, &mode, nodes.data(), kBits, range, MPOL_F_ADDR), 0);
  EXPECT_NE(mode, MPOL_DEFAULT);
  EXPECT_NE(mode, MPOL_BIND);
  EXPECT_EQ(nodes[0], 1);
  munmap(range, kBytes);
}

}  // namespace
}  // namespace ferry::test
