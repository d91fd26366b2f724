// What a GEMM kernel must do beyond waiting for chunks. A test program includes this once, and
// instantiates PeerGemm with its back end's subjects.
#pragma once

#include <optional>
#include <string>

#include "tests/kernels/peer_scene.hpp"

namespace ferry::test {

// open() gives nothing if this machine cannot run the subject.
struct NamedSubject {
  std::string name;
  std::function<std::optional<Subject>()> open;

  friend std::ostream& operator<<(std::ostream& out, const NamedSubject& subject) {
    return out << subject.name;
  }
};

class PeerGemm : public testing::TestWithParam<NamedSubject> {
 protected:
  void SetUp() override {
    const std::optional<Subject> opened = GetParam().open();
    if (!opened) GTEST_SKIP() << "this build has no kernel for a GPU of this machine";
    subject = *opened;
  }

  // Gives each rank its columns of A, placed so that column 0 would be aligned.
  static std::vector<View> shard_columns(PeerScene& scene, const std::vector<int32_t>& edges) {
    scene.set_reach(Reach::kReadsColumns, edges);
    int32_t widest = 0;
    for (size_t r = 1; r < edges.size(); ++r) widest = greater(widest, edges[r] - edges[r - 1]);
    std::vector<View> shards;
    for (int r = 0; r < scene.args.ranks; ++r) {
      const int32_t begin = edges[r], end = edges[r + 1], lead = begin % 8;
      const View shard =
          scene.matrix(scene.a.rows, widest + 8).column_range(lead, lead + end - begin);
      shard.assign(scene.a.column_range(begin, end));
      const int32_t first = round_up(begin, kSliceAlignment);
      scene.args.remote[r] = first < end ? shard.data + (first - begin) : nullptr;
      scene.args.ld_remote = shard.ld;
      shards.push_back(shard);
    }
    return shards;
  }

  Subject subject;
};

TEST_P(PeerGemm, BitsDoNotDependOnLateSlices) {
  PeerScene scene(subject, {0, 20}, 24, 584);
  const View gathered = scene.gather_from(0);
  const int32_t cuts[] = {0, 64, 320, 384, 584};
  for (int i = 0; i < 4; ++i) scene.add_chunk({0, 20, cuts[i]});
  std::future<void> running = scene.start();
  for (int i = 0; i < 4; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    gathered.column_range(cuts[i], cuts[i + 1]).assign(scene.a.column_range(cuts[i], cuts[i + 1]));
    scene.raise(i);
  }
  running.get();
  EXPECT_TRUE(same(scene.c, scene.expected));
}

// Each mover has its own plan, and so its own strips and tiles.
TEST_P(PeerGemm, BitsDoNotDependOnStripsOrTiles) {
  for (const int32_t m : {30, 150}) {
    PeerScene scene(subject, {0, m}, 152, 264);
    scene.set_strips({0, 1, 10, 27, m});
    scene.args.schedule.tile_m = scene.args.schedule.tile_n = subject.other_tile;
    scene.run();
    EXPECT_TRUE(same(scene.c, scene.expected)) << m;
  }
}

TEST_P(PeerGemm, ReadsRowsFromTheirOwners) {
  for (const int shift : {0, 1}) {  // takes one rank alone off its alignment
    const std::vector<int32_t> edges = {0, 5, 5, subject.tile + 8, subject.tile + 11};
    PeerScene scene(subject, {0, 5, edges[3], edges[4]}, 24, 72);
    scene.set_reach(Reach::kReadsRows, edges);
    for (const int r : {0, 2, 3}) {
      View shard = scene.matrix(edges[r + 1] - edges[r], 72);
      shard.data += r == 3 ? shift : 0;
      shard.assign(scene.a.row_range(edges[r], edges[r + 1]));
      scene.args.remote[r] = shard.data;
      scene.args.ld_remote = shard.ld;
    }
    scene.run();
    EXPECT_TRUE(same(scene.c, scene.expected)) << shift;
  }
}

TEST_P(PeerGemm, ReadsColumnsFromTheirOwners) {
  for (const int32_t k : {328, 323}) {
    PeerScene scene(subject, {0, 3, 20}, 24, k);
    shard_columns(scene, {0, 64, 64, 192, k, k});
    scene.run();
    EXPECT_TRUE(same(scene.c, scene.expected)) << k;
  }
}

// Three ranks share the columns from 64 to 128, and two those from 320 on.
TEST_P(PeerGemm, MoversBringTheColumnsThatRanksShare) {
  for (const int groups : {1, 3, 7}) {
    PeerScene scene(subject, {0, 3, 20}, 24, 344);
    const std::vector<int32_t> edges = {0, 100, 111, 111, 328, 344};
    const std::vector<View> shards = shard_columns(scene, edges);
    const View gathered = scene.gather_from(0);
    for (const int32_t block : {64, 320}) {
      for (int r = 0; r < scene.args.ranks; ++r) {
        const int32_t begin = greater(block, edges[r]), end = lesser(block + 64, edges[r + 1]);
        if (begin >= end) continue;
        scene.add_list(gathered.column_range(begin, end),
                       shards[r].column_range(begin - edges[r], end - edges[r]), kNoSignal,
                       scene.add_chunk({0, 20, block}));
      }
    }
    scene.args.movers.groups = groups;
    scene.run();
    EXPECT_TRUE(same(scene.c, scene.expected)) << groups;
  }
}

TEST_P(PeerGemm, WritesToEveryRank) {
  PeerScene scene(subject, {0, 3, 20}, subject.tile + 8, 72);
  scene.set_reach(Reach::kWritesAll, {0, 0, 20, 20});
  scene.args.watch.rank = 1;
  const View peers[] = {scene.matrix(20, scene.c.columns + 16),
                        scene.matrix(20, scene.c.columns + 16)};
  scene.args.remote[0] = peers[0].data;
  scene.args.remote[2] = peers[1].data;
  scene.args.ld_remote = peers[0].ld;
  scene.run();
  EXPECT_TRUE(same(scene.c, scene.expected));
  for (const View& peer : peers) {
    EXPECT_TRUE(same(peer, scene.expected));
    EXPECT_TRUE(same(peer.column_range(scene.c.columns, peer.columns), scene.matrix(20, 16)));
  }
}

TEST_P(PeerGemm, WritesRowsToTheirOwners) {
  const std::vector<int32_t> edges = {0, 5, 5, subject.tile + 8, subject.tile + 11};
  PeerScene scene(subject, {0, 5, edges[3], edges[4]}, 24, 72);
  scene.set_reach(Reach::kWritesOwner, edges);
  scene.args.pairs[0].c = nullptr;
  std::vector<View> shards;
  for (int r = 0; r < 4; ++r) {
    shards.push_back(scene.matrix(edges[r + 1] - edges[r] + 1, 40));
    scene.args.remote[r] = shards[r].data;
    scene.args.ld_remote = shards[r].ld;
  }
  scene.run();
  for (int r = 0; r < 4; ++r) {
    const View& shard = shards[r];
    EXPECT_TRUE(same(shard, scene.expected.row_range(edges[r], edges[r + 1]))) << r;
    EXPECT_TRUE(same(shard.row_range(shard.rows - 1, shard.rows), scene.matrix(1, 40))) << r;
  }
}

// The second output chunk is held back by its input, and the last strip is not sent.
TEST_P(PeerGemm, AGateOpensOnceItsTilesAreStored) {
  PeerScene scene(subject, {0, 9, 14, 20}, subject.tile + 8, 72);
  scene.send_strips(2);
  const View gathered = scene.gather_from(9);
  const int chunk = scene.add_chunk({9, 20, 0});
  std::future<void> running = scene.start();
  EXPECT_TRUE(scene.rises(gate_signal(0)));
  EXPECT_TRUE(same(scene.c, scene.expected.row_range(0, 9)));
  EXPECT_FALSE(scene.is_raised(gate_signal(1)));
  gathered.assign(scene.a);
  scene.raise(chunk);
  EXPECT_TRUE(scene.rises(gate_signal(1)));
  EXPECT_TRUE(same(scene.c, scene.expected.row_range(0, 14)));
  running.get();
  EXPECT_TRUE(same(scene.c, scene.expected));
  EXPECT_FALSE(scene.is_raised(gate_signal(2)));
  EXPECT_EQ(scene.control.stored[2], 0U);
}

// The first output chunk is the last column of tiles, which is short.
TEST_P(PeerGemm, ColumnsStartAtTheFirstColumnAndWrapRound) {
  PeerScene scene(subject, {0, 9}, 2 * subject.tile + 8, 72);
  Schedule& schedule = scene.args.schedule;
  schedule.first_column = 2;
  schedule.output_chunk_count = schedule.output_chunk_ends[0] = 1;
  const View last = scene.c.column_range(2 * subject.tile, scene.c.columns);
  const View peer = scene.matrix(last.rows, last.columns);
  scene.add_list(peer, last, gate_signal(0), kNoSignal);
  scene.args.movers.groups = scene.args.workers = 1;
  scene.run();
  EXPECT_TRUE(same(scene.c, scene.expected));
  EXPECT_TRUE(same(peer, scene.expected.column_range(2 * subject.tile, scene.c.columns)));

  scene.args.movers.groups = 0;  // a mover may take tiles too
  scene.args.log = scene.create<TraceLog>();
  scene.run();
  std::vector<int32_t> columns;
  for (const TraceEvent& event : std::span(scene.args.log->events, scene.control.traced)) {
    columns.push_back(event.column);
  }
  EXPECT_EQ(columns, (std::vector{2 * subject.tile, 0, subject.tile}));
}

TEST_P(PeerGemm, GatesOpenAfterAFault) {
  for (const bool is_own : {true, false}) {
    PeerScene scene(subject, {0, 3, 6, 9}, subject.tile + 8, 72);
    scene.send_strips(3);
    scene.gather_from(0);
    scene.add_chunk({0, 9, 0});
    if (is_own) scene.set_timeout_ms(10);
    if (!is_own) scene.fault_page.poison = 2;
    scene.run();
    EXPECT_EQ(scene.fault_page.poison, is_own ? 1U : 2U);
    for (int d = 0; d < 3; ++d) EXPECT_TRUE(scene.is_raised(gate_signal(d))) << is_own << d;
  }
}

TEST_P(PeerGemm, MoversSendOutputChunks) {
  for (const int groups : {1, 4}) {
    const std::vector<int32_t> rows = {0, 9, 14, 20};
    PeerScene scene(subject, rows, subject.tile + 8, 72);
    scene.send_strips(3);
    const View peer = scene.matrix(20, scene.c.columns);
    for (int d = 0; d < 3; ++d) {
      scene.add_list(peer.row_range(rows[d], rows[d + 1]), scene.c.row_range(rows[d], rows[d + 1]),
                     gate_signal(d), d);
    }
    scene.args.movers.groups = groups;
    std::future<void> running = scene.start();
    for (int d = 0; d < 3; ++d) {
      EXPECT_TRUE(scene.rises(d));
      EXPECT_TRUE(same(peer, scene.expected.row_range(0, rows[d + 1]))) << groups;
    }
    running.get();
  }
}

// Nothing serves the kernel queues. The kernel's must end up as one to which the host gave the same
// lists.
TEST_P(PeerGemm, TheLastTileOfAnOutputChunkPostsItsList) {
  for (const bool is_ring : {true, false}) {
    const std::vector<int32_t> rows = {0, 9, 14, 20};
    PeerScene scene(subject, rows, subject.tile + 8, 72);
    scene.send_strips(2);
    scene.args.send = Send::kByKernelQueues;
    scene.args.workers = 1;  // so that the lists come in order
    const View peer = scene.matrix(20, scene.c.columns);
    for (int d = 0; d < 2; ++d) {
      scene.add_list(peer.row_range(rows[d], rows[d + 1]), scene.c.row_range(rows[d], rows[d + 1]),
                     kNoSignal, d);
    }
    const std::span<const char> by_kernel = scene.open_kernel_queue(is_ring);
    scene.run();
    const std::span<const char> by_host = scene.open_kernel_queue(is_ring);
    EXPECT_FALSE(std::ranges::equal(by_kernel, by_host)) << is_ring;
    for (int d = 0; d < 2; ++d) issue(scene.args.watch, scene.args.movers, d);
    EXPECT_TRUE(std::ranges::equal(by_kernel, by_host)) << is_ring;
    EXPECT_TRUE(same(scene.c, scene.expected));
    EXPECT_FALSE(scene.is_raised(gate_signal(0)));
  }
}

TEST_P(PeerGemm, MoversRunWhereThereIsNoTile) {
  PeerScene scene(subject, {0, 20}, 8, 72);
  scene.set_strips({0});
  const View peer = scene.matrix(20, 72);
  scene.add_list(peer, scene.a, kNoSignal, 0);
  scene.args.movers.groups = 2;
  scene.run();
  EXPECT_TRUE(scene.is_raised(0));
  EXPECT_TRUE(same(peer, scene.a));
}

}  // namespace ferry::test
