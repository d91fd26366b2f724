// What the Hopper GEMM does with other ranks' memory: reaches, movers and output chunks.
#include <gtest/gtest.h>

#include <chrono>
#include <deque>
#include <set>
#include <thread>

#include "tests/kernels/cuda/gemm_rig.hpp"

namespace ferry::cuda {
namespace {

using namespace std::chrono_literals;

constexpr Placement kAligned{}, kPinned{.pinned = true}, kOdd{.offset = 1, .padding = 3};

class CudaGemmPeers : public KernelTest {
 protected:
  static bool has_clusters() { return std::get<GemmKernel>(GetParam()).units > 1; }
};

// FP8 operands are never read at their owners.
class CudaGemmReads : public KernelTest {};

void run(Rig& gemm) {
  gemm.launch();
  gemm.finish();
  EXPECT_EQ(gemm.fault_page().poison, 0U);
}

bool rises(Rig& gemm, int signal) {
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (!gemm.is_raised(signal) && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::yield();
  }
  return gemm.is_raised(signal);
}

// Splits `total` rows or columns among the ranks.
void set_reach(Rig& gemm, Reach reach, const Problem& problem, int total) {
  GemmArgs& args = gemm.args();
  args.reach = reach;
  args.ranks = problem.ranks;
  for (int r = 0; r <= problem.ranks; ++r) args.schedule.edges[r] = gemm.shard_begin(r, total);
}

// Gives each rank a matrix of this size. Their leading dimensions are equal.
std::deque<Matrix> add_remotes(GemmArgs& args, int rows, int columns, Placement placement) {
  std::deque<Matrix> remotes;
  for (int r = 0; r < args.ranks; ++r) {
    args.remote[r] = remotes.emplace_back(rows, columns, placement).at(0, 0);
  }
  args.ld_remote = remotes[0].ld;
  return remotes;
}

// Each of the first `count` strips is an output chunk.
void send_strips(Rig& gemm, int count) {
  Schedule& s = gemm.args().schedule;
  s.output_chunk_count = count;
  for (int d = 0, tiles = 0; d < count; ++d) {
    s.output_chunk_ends[d] = tiles += static_cast<int>(tiles_in(s, s.strips[d]));
  }
}

// All of A is there, and no tile waits.
void drop_chunks(Rig& gemm) {
  gemm.deliver_all();
  gemm.args().schedule.chunk_count = 0;
}

// The move that sends an output chunk's rows to the same rows of `mirror`.
Move move_to(const Matrix& mirror, const Rig& gemm, int chunk) {
  const Strip strip = gemm.schedule().strips[chunk];
  return {.to = mirror.at(strip.begin, 0),
          .from = gemm.c().at(strip.begin, 0),
          .width = 2UL * gemm.schedule().n,
          .height = static_cast<uint64_t>(strip.end - strip.begin),
          .to_pitch = 2UL * mirror.ld,
          .from_pitch = 2UL * gemm.c().ld,
          .awaited = static_cast<int16_t>(gate_signal(chunk)),
          .signal = kNoSignal};
}

TEST_P(CudaGemmReads, Rows) {
  for (const auto& [problem, placement] :
       {std::pair(Problem{.m = 430, .n = 270, .k = 136, .workers = 2}, kAligned),
        {{.m = 5, .n = 40, .k = 70, .ranks = 8}, kPinned},
        {{.m = 430, .n = 40, .k = 133}, kOdd},
        {{.m = 30, .n = 40, .k = 64, .ranks = 9}, kAligned}}) {
    SCOPED_TRACE(problem.k);
    Rig gemm = rig(problem);
    set_reach(gemm, Reach::kReadsRows, problem, problem.m);
    GemmArgs& args = gemm.args();
    args.input.data = args.gathered.data = nullptr;
    args.schedule.chunk_count = 0;
    const int32_t* edges = args.schedule.edges;
    const auto remotes = add_remotes(args, edges[1], problem.k, placement);
    for (int r = 0; r < problem.ranks; ++r) {
      gemm.copy(remotes[r].at(0, 0), args.ld_remote, gemm.a(edges[r], 0), problem.k,
                edges[r + 1] - edges[r], problem.k);
      if (edges[r] == edges[r + 1]) args.remote[r] = nullptr;
    }
    run(gemm);
    EXPECT_EQ(gemm.wrong_elements(), 0);
  }
}

// Each block of columns lies in one place only: at its owner, or in the gathered copy if shared.
TEST_P(CudaGemmReads, Columns) {
  for (const auto& [problem, placement] :
       {std::pair(Problem{.m = 150, .n = 270, .k = 384, .workers = 2}, kAligned),
        {{.m = 150, .n = 40, .k = 500}, kPinned},
        {{.m = 150, .n = 40, .k = 501}, kOdd},
        {{.m = 9, .n = 40, .k = 2}, kAligned}}) {
    SCOPED_TRACE(problem.k);
    Rig gemm = rig(problem);
    set_reach(gemm, Reach::kReadsColumns, problem, problem.k);
    GemmArgs& args = gemm.args();
    args.input.data = args.gathered.data = nullptr;
    args.schedule.chunk_count = 0;
    const int32_t* edges = args.schedule.edges;
    const auto remotes = add_remotes(args, problem.m, problem.k, placement);
    for (int k = 0; k < problem.k; k += kSliceAlignment) {
      const int columns = std::min(kSliceAlignment, problem.k - k);
      const int owner = owner_of(args.schedule, k);
      const bool shared = edges[owner + 1] < k + columns;
      const Matrix& place = shared ? gemm.gathered() : remotes[owner];
      gemm.copy(place.at(0, shared ? k : k - round_up(edges[owner], kSliceAlignment)), place.ld,
                gemm.a(0, k), problem.k, problem.m, columns);
      if (shared) args.gathered.data = place.at(0, 0);
    }
    run(gemm);
    EXPECT_EQ(gemm.wrong_elements(), 0);
  }
}

// The longest K spreads the stores out, and the shortest leaves no step for them.
std::vector<std::pair<Problem, Placement>> writers() {
  return {{{.m = 430, .n = 272, .k = 64, .workers = 2, .bias = true}, kAligned},
          {{.m = 7, .n = 264, .k = 1664, .workers = 2}, kPinned},
          {{.m = 70, .n = 72, .k = 520, .parts = 3}, kAligned},
          {{.m = 2, .n = 301, .k = 130, .b = kOdd}, kOdd}};
}

TEST_P(CudaGemmPeers, WritesToAll) {
  for (const auto& [problem, placement] : writers()) {
    SCOPED_TRACE(problem.k);
    Rig gemm = rig(problem);
    drop_chunks(gemm);
    set_reach(gemm, Reach::kWritesAll, problem, problem.m);
    const auto remotes = add_remotes(gemm.args(), problem.m, problem.n, placement);
    gemm.args().remote[0] = nullptr;  // this rank
    run(gemm);
    EXPECT_EQ(gemm.wrong_elements(), 0);
    for (int r = 1; r < problem.ranks; ++r) {
      EXPECT_EQ(gemm.wrong_elements(remotes[r], 0, problem.m), 0);
    }
  }
}

TEST_P(CudaGemmPeers, WritesToOwners) {
  for (const auto& [problem, placement] : writers()) {
    SCOPED_TRACE(problem.k);
    Rig gemm = rig(problem);
    drop_chunks(gemm);
    set_reach(gemm, Reach::kWritesOwner, problem, problem.m);
    const int32_t* edges = gemm.schedule().edges;
    const auto remotes = add_remotes(gemm.args(), edges[1], problem.n, placement);
    gemm.args().pairs[0].c = nullptr;
    run(gemm);
    for (int r = 0; r < problem.ranks; ++r) {
      EXPECT_EQ(gemm.wrong_elements(remotes[r], edges[r], edges[r + 1]), 0);
    }
  }
}

// There are fewer movers than lists, or more; the last case has more workers than fit.
TEST_P(CudaGemmPeers, MoversFetchChunks) {
  for (const auto& [problem, groups] :
       {std::pair(Problem{.m = 430, .n = 100, .k = 440, .workers = 2}, 2),
        {{.m = 430, .n = 100, .k = 197, .gathered = kOdd}, 9},
        {{.m = 3, .n = 12000, .k = 64}, 40}}) {
    SCOPED_TRACE(problem.k);
    Rig gemm = rig(problem);
    std::vector<Move> moves(gemm.schedule().chunk_count);
    for (int c = 0; c < std::ssize(moves); ++c) moves[c] = gemm.move_of(c);
    gemm.set_moves(moves, groups);
    if (has_clusters()) {
      EXPECT_EQ(launch_gemm(gemm.args(), {}, nullptr), cudaErrorInvalidValue);
      return;
    }
    run(gemm);
    EXPECT_EQ(gemm.wrong_elements(), 0);
  }
}

// Movers copy the moment that a gate opens, so one that opens early leaves NaN in the mirror.
TEST_P(CudaGemmPeers, MoversSendOutputChunks) {
  if (has_clusters()) GTEST_SKIP() << "clusters have no movers";
  for (const Problem& problem : {Problem{.m = 430, .n = 528, .k = 64, .workers = 2},
                                 {.m = 430, .n = 100, .k = 392},
                                 {.m = 430, .n = 530, .k = 128, .workers = 2, .rotated = true},
                                 {.m = 430, .n = 100, .k = 520, .parts = 4},
                                 {.m = 430, .n = 100, .k = 1400, .workers = 5, .parts = 2},
                                 {.m = 430, .n = 301, .k = 70, .workers = 3, .b = kOdd}}) {
    SCOPED_TRACE(problem.k);
    Rig gemm = rig(problem);
    drop_chunks(gemm);
    send_strips(gemm, problem.ranks);
    const Matrix mirror(problem.m, problem.n, kPinned);
    std::vector<Move> moves(problem.ranks);
    for (int d = 0; d < problem.ranks; ++d) moves[d] = move_to(mirror, gemm, d);
    gemm.set_moves(moves, 4);
    run(gemm);
    EXPECT_EQ(gemm.wrong_elements(mirror, 0, problem.m), 0);
  }
}

// No chunk comes until the first strip has left, and the last strip never leaves.
TEST_P(CudaGemmPeers, PublishesWhileTheNextTileWaits) {
  for (const Placement b : {kAligned, kOdd}) {
    const Problem problem{.m = 330, .n = 300, .k = 200, .rank = 0, .workers = 2, .b = b};
    Rig gemm = rig(problem);
    send_strips(gemm, 2);
    const int rows = gemm.schedule().strips[0].end;
    const Matrix mirror(rows, problem.n, kPinned);
    gemm.launch();
    EXPECT_TRUE(rises(gemm, gate_signal(0)));
    EXPECT_FALSE(gemm.is_raised(gate_signal(1)));
    gemm.copy(mirror.at(0, 0), mirror.ld, gemm.c().at(0, 0), gemm.c().ld, rows, problem.n);
    gemm.deliver_all();
    gemm.finish();
    EXPECT_EQ(gemm.wrong_elements(mirror, 0, rows), 0);
    EXPECT_TRUE(gemm.is_raised(gate_signal(1)));
    EXPECT_FALSE(gemm.is_raised(gate_signal(2)));
    EXPECT_EQ(gemm.wrong_elements(), 0);
  }
}

// The first GEMM fills the device, and waits for a peer that enters only once the second has ended.
// Half of that one's blocks start only as the others end, and so find no work.
TEST_P(CudaGemmPeers, LeavesRoomWhileAPeerHasNotEntered) {
  const auto& kernel = std::get<GemmKernel>(GetParam());
  int units = 0;
  must(cudaDeviceGetAttribute(&units, cudaDevAttrMultiProcessorCount, 0));
  for (const Placement b : {kAligned, kOdd}) {
    const Problem problem{
        .m = 2, .n = units * kernel.tile_n, .k = 8, .ranks = 2, .rank = 0, .b = b};
    Rig first = rig(problem), second = rig(problem);
    first.args().early = true;
    first.args().ranks = 2;
    store(&first.args().watch.control->round, 1U);
    send_strips(first, 1);
    drop_chunks(second);
    const Owned<TraceLog> log = pinned<TraceLog>(1);
    second.args().log = log.get();

    first.launch();
    EXPECT_TRUE(rises(first, gate_signal(0)));
    run(second);
    first.deliver_all();
    first.finish();
    EXPECT_EQ(first.fault_page().poison, 0U);
    EXPECT_EQ(first.wrong_elements() + second.wrong_elements(), 0);
    std::set<int> workers;
    for (const TraceEvent& tile : std::span(log->events, 2 * units)) workers.insert(tile.worker);
    EXPECT_LE(std::ssize(workers), units / 2);
  }
}

TEST_P(CudaGemmPeers, OpensEveryGateAfterAFault) {
  for (const Placement b : {kAligned, kOdd}) {
    Rig gemm = rig({.m = 900, .n = 600, .k = 64, .workers = 2, .b = b});
    send_strips(gemm, 3);
    gemm.fault_page().ranks[0].timeout_ticks = 2'000'000;
    gemm.launch();
    gemm.finish();
    EXPECT_EQ(gemm.fault_page().poison, 1U);
    for (int d = 0; d < 3; ++d) EXPECT_TRUE(gemm.is_raised(gate_signal(d)));
  }
}

// The test plays the proxy, once the kernel has ended.
TEST_P(CudaGemmPeers, PostsEachOutputChunkOnce) {
  for (const Placement b : {kAligned, kOdd}) {
    const Problem problem{.m = 430, .n = 300, .k = 64, .b = b};
    Rig gemm = rig(problem);
    drop_chunks(gemm);
    send_strips(gemm, problem.ranks);
    const Matrix mirror(problem.m, problem.n, kAligned);
    const Owned<Request> requests = pinned<Request>(Request::kSlots);
    const Owned<KernelQueue> kernel_queue = on_device<KernelQueue>(1, 0);
    store(&kernel_queue->requests, requests.get());
    store<const KernelQueue*>(&gemm.args().watch.control->kernel_queues[0], kernel_queue.get());
    std::vector<Move> moves;
    std::multiset<uint64_t> planned, posted;
    for (int d = 0; d < problem.ranks; ++d) {
      planned.insert(sdma::address_of(moves.emplace_back(move_to(mirror, gemm, d)).to));
    }
    gemm.set_moves(moves, 0);
    gemm.args().send = Send::kByKernelQueues;
    run(gemm);
    for (const Request* slot = requests.get(); slot->words[0] != 0; ++slot) {
      posted.insert(slot->words[0] >> 1);
    }
    EXPECT_EQ(posted, planned);
    EXPECT_FALSE(gemm.is_raised(gate_signal(0)));
  }
}

// Every kernel, with the types and layouts in turn.
std::vector<Variant> variants() {
  std::vector<Variant> all;
  for (const GemmKernel& kernel : gemm_kernels()) {
    all.emplace_back(kernel, all.size() % 2 == 0 ? FERRY_F16 : FERRY_BF16,
                     all.size() / 2 % 2 == 0 ? FERRY_LAYOUT_NK : FERRY_LAYOUT_KN, std::nullopt);
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(Kernels, CudaGemmReads, testing::ValuesIn(variants()), name_of);
INSTANTIATE_TEST_SUITE_P(Kernels, CudaGemmPeers, testing::ValuesIn(variants()), name_of);
INSTANTIATE_TEST_SUITE_P(Fp8, CudaGemmPeers, testing::ValuesIn(fp8_variants()), name_of);

}  // namespace
}  // namespace ferry::cuda
