// A user's GEMM that consumes an all-gather while it is open.
#include <ferry/collective.h>

#include <numeric>

#include "tests/conformance/harness/scripts.hpp"

namespace ferry::conformance {
namespace {

struct OpenCase {
  std::vector<int64_t> rows;  // of each rank
  Place place;                // of the output
  Multiply::Waiting waiting;
  int32_t direction = FERRY_DIRECTION_AUTO;
};

// Small integers, so that every sum is exact.
std::vector<float> integers(uint64_t seed, size_t count) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<int>(mix(seed, i) % 17) - 8;
  return values;
}

class GatherGemm {
 public:
  static constexpr int kN = 3, kK = 32;
  static constexpr size_t kRowBytes = kK * sizeof(float);

  GatherGemm(World& world, const OpenCase& given)
      : world_(world),
        given_(given),
        m_(std::reduce(given.rows.begin(), given.rows.end())),
        first_(std::reduce(given.rows.begin(), given.rows.begin() + world.rank())),
        input_(world, given.rows[world.rank()] * kRowBytes),
        a_(world, m_ * kRowBytes, given.place),
        b_(world, kN * kRowBytes),
        c_(world, m_ * kN * sizeof(float)),
        scripts_(world) {
    b_.write(integers(world.rank(), kN * kK));
    world.copy(a_.at(), b_.at(), kRowBytes);  // the first such copy may load a kernel
    world.synchronize();
  }

  const Scripts& scripts() const { return scripts_; }

  void load(uint64_t seed) const {
    const std::vector<float> a = integers(seed, m_ * kK);
    const auto own = a.begin() + first_ * kK;
    input_.write(std::vector(own, own + given_.rows[world_.rank()] * kK));
  }

  ferry_status begin() const {
    std::vector<int64_t> counts = given_.rows;
    for (int64_t& count : counts) count *= kK;
    const ferry_tuning tuning{
        .size = sizeof tuning, .direction = given_.direction, .chunk_bytes = 5 * kRowBytes};
    const ferry_collective_args args{sizeof args,   FERRY_ALL_GATHER, FERRY_F32, m_ * kK,
                                     counts.data(), input_.at(),      a_.at(),   kK,
                                     &tuning};
    return ferry_collective_begin(world_.get(), &args, world_.stream());
  }

  void enqueue() const {
    const auto floats = [](const Buffer& buffer) { return reinterpret_cast<float*>(buffer.at()); };
    require(begin());
    scripts_.launch(Kernel{Multiply{scripts_.handle, floats(a_), floats(b_), floats(c_),
                                    static_cast<int>(m_), kN, kK, given_.waiting},
                           3});
    require(ferry_finish(world_.get(), world_.stream()));
  }

  void verify(uint64_t seed) const {
    const std::vector<float> a = integers(seed, m_ * kK), b = integers(world_.rank(), kN * kK);
    std::vector<float> c(m_ * kN);
    for (size_t i = 0; i < c.size(); ++i) {
      c[i] = std::inner_product(&a[i / kN * kK], &a[i / kN * kK] + kK, &b[i % kN * kK], 0.0F);
    }
    EXPECT_EQ(c_.read<float>(), c);
    EXPECT_EQ(a_.read<float>(), a);
  }

 private:
  World& world_;
  OpenCase given_;
  int64_t m_, first_;
  Buffer input_, a_, b_, c_;
  Scripts scripts_;
};

std::vector<int64_t> uneven(int ranks, int empty) {
  std::vector<int64_t> rows(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    if (rank != empty || ranks == 1) rows[rank] = scaled(150, 11) + 7 * rank;
  }
  return rows;
}

FERRY_SCENARIO(OpenGather, UserGemm, .threads = {1, 4}, .processes = {2}, .small_threads = {2},
               .nodes = {"aabb"}) {
  World world(rank);
  const int ranks = rank.count();
  const std::vector<OpenCase> cases{
      {uneven(ranks, -1), Place::kDeviceHeap, Multiply::kByTile},
      {uneven(ranks, 0), Place::kOrdinary, Multiply::kByRow},
      {uneven(ranks, -1), Place::kDeviceHeap, Multiply::kByChunk, FERRY_DIRECTION_PULL}};
  for (uint64_t seed = 100; const OpenCase& given : cases) {
    if (spans_nodes() && &given != &cases.front()) break;  // the others are pulled
    const GatherGemm gemm(world, given);
    const Graph graph = world.capture([&] { gemm.enqueue(); });
    for (int step = 0; step < 3; ++step) {
      rank.note(fmt::format("waiting {}, step {}", static_cast<int>(given.waiting), step));
      gemm.load(++seed);
      world.run([&] {
        if (step % ranks == rank.index()) world.delay(5ms);
        step == 1 ? gemm.enqueue() : graph();
      });
      gemm.verify(seed);
    }
  }
}

FERRY_SCENARIO(OpenGather, BadCallsAreNamed, .threads = {2}, .small_threads = {2}) {
  const std::vector<std::pair<Op, const char*>> calls{
      {numbered(Op::kWaitRows, -3), "wait_rows: row is -3"},
      {numbered(Op::kChunkOfRow, -1), "chunk_of_row: row is -1"},
      {numbered(Op::kRowsOfChunk, 100), "rows_of_chunk: chunk is 100"},
      {numbered(Op::kWaitArrival, 100), "nobody raises arrival 100"},
      {numbered(Op::kTrigger, 0), "no triggered plan is open"}};
  for (const auto& [op, message] : std::span(calls).first(scaled<size_t>(calls.size(), 1))) {
    World world(rank);
    const GatherGemm gemm(world, {uneven(rank.count(), -1), Place::kDeviceHeap});
    gemm.load(1);
    world.attempt([&] {
      if (const ferry_status status = gemm.begin(); status != FERRY_OK) return status;
      if (rank.index() == 0) gemm.scripts().launch({op});
      return ferry_finish(world.get(), world.stream());
    });
    expect_error(ferry_world_check(world.get()), FERRY_ERROR_INVALID_ARGUMENT, message);
  }
}

}  // namespace
}  // namespace ferry::conformance
