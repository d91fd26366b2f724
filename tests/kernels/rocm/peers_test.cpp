// The MFMA kernels among peers. Aligned subjects take the main loops, and the others the slow one.
#include "tests/kernels/peer_cases.hpp"
#include "tests/kernels/rocm/problem.hpp"

namespace ferry::test {
namespace {

std::shared_ptr<void> allocate(size_t bytes) {
  void* memory = nullptr;
  rocm::require(hipHostMalloc(&memory, bytes, hipHostMallocCoherent));
  return {memory, hipHostFree};
}

void run(const GemmArgs& args) {
  rocm::start(args);
  rocm::require(hipDeviceSynchronize());
}

std::vector<NamedSubject> subjects() {
  std::vector<NamedSubject> all;
  for (const rocm::Variant& variant : rocm::variants()) {
    for (const bool aligned : {true, false}) {
      const Subject subject{variant.tile,  variant.tile == 256 ? 128 : 256,
                            variant.dtype, variant.layout,
                            aligned,       100'000,
                            allocate,      run};
      all.push_back({testing::PrintToString(variant) + (aligned ? "_wide" : "_narrow"), [subject] {
                       return rocm::kernels_here().empty() ? std::nullopt : std::optional(subject);
                     }});
    }
  }
  return all;
}

// Long enough for each column of tiles to start at its own step. Unless the schedule forbids that,
// it changes the bits, but to the same ones whenever the slices come and whoever draws a tile.
TEST_P(PeerGemm, StaggeredBitsDependOnTheScheduleAlone) {
  PeerScene scene(subject, {0, 4}, subject.tile + 8, 2048);
  const View gathered = scene.gather_from(0);
  const int32_t cuts[] = {0, 64, 192, 1024, 2048};
  for (int i = 0; i < 4; ++i) scene.add_chunk({0, 4, cuts[i]});
  scene.args.workers = 1;
  std::future<void> running = scene.start();
  for (int i = 0; i < 4; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    gathered.column_range(cuts[i], cuts[i + 1]).assign(scene.a.column_range(cuts[i], cuts[i + 1]));
    scene.raise(i);
  }
  running.get();
  EXPECT_TRUE(same(scene.c, scene.expected));

  scene.args.schedule.in_order = true;
  scene.run();
  EXPECT_TRUE(same(scene.c, scene.expected.column_range(0, subject.tile)));
  EXPECT_FALSE(same(scene.c, scene.expected));
  scene.expected.assign(scene.c);
  scene.args.schedule.tile_m = scene.args.schedule.tile_n = subject.other_tile;
  scene.run();
  EXPECT_TRUE(same(scene.c, scene.expected));
}

// The second run holds one part back, and with it the tile's gate.
TEST_P(PeerGemm, SplitBitsDoNotDependOnWhichPartEndsLast) {
  PeerScene scene(subject, {0, 4}, 24, 384);
  scene.args.workers = scene.args.schedule.k_parts = 3;
  scene.send_strips(1);
  scene.args.pairs[0].c = scene.expected.data;
  scene.run();
  scene.args.pairs[0].c = scene.c.data;
  scene.gather_from(0).assign(scene.a);
  const int chunk = scene.add_chunk({0, 4, 256});
  scene.control.signals[gate_signal(0)] = scene.control.stored[0] = 0;
  std::future<void> running = scene.start();
  for (int ms = 0; ms < 100'000 && load_relaxed(scene.control.parts_stored) < 2; ++ms) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_EQ(load_relaxed(scene.control.parts_stored), 2U);
  EXPECT_FALSE(scene.is_raised(gate_signal(0)));
  scene.raise(chunk);
  running.get();
  EXPECT_TRUE(scene.is_raised(gate_signal(0)));
  EXPECT_TRUE(same(scene.c, scene.expected));
}

INSTANTIATE_TEST_SUITE_P(Rocm, PeerGemm, testing::ValuesIn(subjects()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ferry::test
