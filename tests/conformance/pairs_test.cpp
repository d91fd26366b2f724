// One AG-GEMM multiplies several Bs, each into a C of its own.
#include "tests/conformance/harness/gemm_methods.hpp"

namespace ferry::conformance {
namespace {

// A Gemm for each width, of which the first lends the call its A.
class Pairs {
 public:
  // Every second pair has a bias. With `staggered` each has its own padding and alignment.
  Pairs(World& world, const Problem& problem, const std::vector<int64_t>& widths,
        bool staggered = false)
      : world_(world) {
    for (const int64_t n : widths) {
      Problem own = problem;
      own.n = n;
      own.weights = gemms_.size();
      own.bias = problem.bias && gemms_.size() % 2 == 1;
      if (!gemms_.empty()) {
        own.gathered = false;
        own.a = Place::kOrdinary;
        own.padding += std::ssize(gemms_) * (staggered ? 1 : 8);
        own.offset += staggered ? std::ssize(gemms_) : 0;
      }
      const ferry_gemm_args args = gemms_.emplace_back(world, own).args();
      if (gemms_.size() == 1) continue;
      more_.push_back({sizeof(ferry_gemm_pair), args.n, args.n_counts, args.b, args.ldb, args.bias,
                       args.c, args.ldc});
    }
  }

  ferry_tuning& tuning() { return gemms_.front().tuning(); }
  ferry_gemm_args args() const {
    ferry_gemm_args all = gemms_.front().args();
    all.more_pairs = more_.data();
    all.more_pair_count = std::ssize(more_);
    return all;
  }
  ferry_status call() const {
    const ferry_gemm_args all = args();
    return ferry_gemm(world_.get(), &all, world_.stream());
  }

  void load(uint64_t seed) const {
    for (const Gemm& gemm : gemms_) gemm.load(seed);
  }
  void run(uint64_t seed, const Graph& graph = {}) const {
    load(seed);
    world_.run([&] { graph ? graph() : require(call()); });
    for (const Gemm& gemm : gemms_) gemm.verify(seed);
  }
  void verify_spoiled() const {
    for (const Gemm& gemm : gemms_) gemm.verify_spoiled();
  }

 private:
  World& world_;
  std::deque<Gemm> gemms_;
  std::vector<ferry_gemm_pair> more_;
};

FERRY_SCENARIO(Pairs, Shapes, .threads = {1, 3}, .processes = {2}, .small_threads = {2},
               .nodes = {"aabb"}) {
  World world(rank);
  const int64_t w = rank.count(), m = scaled(300, 20), k = scaled(200, 72);
  const int64_t wide = scaled(264, 72) * w;
  for (const ferry_layout layout : {FERRY_LAYOUT_NK, FERRY_LAYOUT_KN}) {
    const ferry_dtype dtype = layout == FERRY_LAYOUT_NK ? FERRY_BF16 : FERRY_F16;
    Problem problem{.m = m, .k = k, .dtype = dtype, .layout = layout, .bias = true};
    Pairs(world, problem, {wide, 8 * w, 24 * w}).run(1);
    problem.gathered = true;
    // Some ranks have no column of a pair, and no rank has one of the first.
    Pairs(world, problem, {0, wide + 1, 1, 13}, true).run(2);
    if (is_small()) continue;
    Pairs(world, problem, {wide, 0, 256 * w, 0}).run(3);
    Pairs(world, problem, {0, 0}).run(4);
    problem.m_counts.assign(w, 0);
    problem.m_counts.back() = m;
    problem.real = true;
    Pairs(world, problem, {wide, wide}).run(5);
  }
}

FERRY_SCENARIO(Pairs, EveryMethod, .threads = {3}) {
  const bool vendors_too = rank.is_on_host() || rank.team().target.backend == "cuda";
  World world(rank, {.settings = vendors_too ? "vendor_gemm=1" : "", .kernel_queues = true});
  const int64_t w = rank.count();
  std::vector<Method> methods = all_methods();
  if (vendors_too) std::ranges::copy(vendor_methods(), std::back_inserter(methods));
  for (uint64_t seed = 0; const Method& method : methods) {
    if (!gathers_a(method.operation)) continue;
    const Pairs pairs(world,
                      method.apply({.m = 70 * w + 1,
                                    .k = 64 * w,
                                    .bias = true,
                                    .gathered = ++seed % 2 == 0,
                                    .tuning = {.chunk_bytes = 8 * kKiB}}),
                      {72 * w, 0, 8 * w + 1, 16 * w});
    pairs.run(seed, world.capture([&] { require(pairs.call()); }));
    pairs.run(seed + 1);
  }
}

// The last tiles of a long K are split among the workers.
FERRY_SCENARIO(Pairs, EveryTile, .threads = {2}) {
  World world(rank);
  for (const ferry_layout layout : {FERRY_LAYOUT_NK, FERRY_LAYOUT_KN}) {
    const int64_t k = rank.is_on_host() ? 64 : 1024;
    Pairs pairs(world, {.m = 140, .k = k, .layout = layout, .bias = true}, {528, 16, 272});
    for (const int32_t* tile = world.info().tiles; *tile != 0; tile += 2) {
      pairs.tuning().tile_m = tile[0];
      pairs.tuning().tile_n = tile[1];
      SCOPED_TRACE(fmt::format("{}x{}", tile[0], tile[1]));
      pairs.run(tile[0] + tile[1]);
    }
  }
}

// A pull's GEMM leaves the round itself, and a push's does not.
FERRY_SCENARIO(Pairs, OtherWidthsAreAMismatchThatSpoilsEveryC, .threads = {2},
               .small_threads = {2}) {
  for (const ferry_direction direction : {FERRY_DIRECTION_PUSH, FERRY_DIRECTION_PULL}) {
    World world(rank);
    const int64_t more = 16 * rank.index();
    const Pairs pairs(world,
                      {.m = 20, .k = 64, .gathered = true, .tuning = {.direction = direction}},
                      {16, 32 + more, 48 - more, 16});
    pairs.load(1);
    world.expect_a_fault();
    EXPECT_EQ(world.attempt([&] { return pairs.call(); }), FERRY_ERROR_MISMATCH);
    pairs.verify_spoiled();
  }
}

FERRY_SCENARIO(Pairs, Refusals, .threads = {1}) {
  World world(rank);
  const Pairs pairs(world, {.m = 4, .k = 8, .gathered = true}, {8, 8, 8});
  const auto refuses = [&](const char* cause, const auto& change) {
    ferry_gemm_args args = pairs.args();
    std::array more{args.more_pairs[0], args.more_pairs[1]};
    args.more_pairs = more.data();
    change(args, more);
    expect_error(ferry_gemm(world.get(), &args, world.stream()), FERRY_ERROR_INVALID_ARGUMENT,
                 cause);
  };
  refuses("more_pair_count is 4",
          [](auto& args, auto&) { args.more_pair_count = FERRY_MAX_PAIRS; });
  refuses("more_pairs is null", [](auto& args, auto&) { args.more_pairs = nullptr; });
  refuses("more_pairs[1].size is 0", [](auto&, auto& more) { more[1].size = 0; });
  refuses("more_pairs[1].n is -1", [](auto&, auto& more) { more[1].n = -1; });
  refuses("add up to more than", [](auto&, auto& more) { more[0].n = FERRY_MAX_DIMENSION; });
  refuses("more_pairs[0].ldb is 7", [](auto&, auto& more) { more[0].ldb = 7; });
  refuses("more_pairs[0].c is null", [](auto&, auto& more) { more[0].c = nullptr; });
  refuses("more_pairs[1].c overlaps more_pairs[0].c", [](auto&, auto& more) {
    more[1].c = more[0].c;
    more[1].ldc = more[0].ldc;
  });
  refuses("c overlaps more_pairs[0].b",
          [](auto& args, auto& more) { args.c = const_cast<void*>(more[0].b); });
  refuses("gemm-ag cannot have more_pairs",
          [](auto& args, auto&) { args.operation = FERRY_GEMM_AG; });
  pairs.run(1);
}

}  // namespace
}  // namespace ferry::conformance
