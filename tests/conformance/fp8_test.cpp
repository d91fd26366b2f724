// The fused GEMMs on FP8 operands, for the types that the back end has.
#include <ferry/norm.h>

#include <algorithm>

#include "tests/conformance/harness/gemm_methods.hpp"
#include "tests/conformance/harness/scaled_gemm.hpp"

namespace ferry::conformance {
namespace {

constexpr ferry_scaling kByTensor = FERRY_SCALING_TENSOR, kByRows = FERRY_SCALING_ROWS,
                        kByBlocks = FERRY_SCALING_BLOCKS;
constexpr std::array kScalings{kByTensor, kByRows, kByBlocks};

// Takes turns at the types and at whatever else a scenario leaves open.
class Turns {
 public:
  explicit Turns(World& world) : types_(fp8_types(world)) {}

  const std::vector<ferry_dtype>& types() const { return types_; }
  uint64_t seed() const { return turn_; }
  bool toss(uint64_t which) const { return draw(which, 2) == 0; }

  Fp8 next(ferry_scaling a_scaling, ferry_scaling b_scaling) {
    const ferry_dtype a = types_[++turn_ % types_.size()], b = types_[draw(0, types_.size())];
    const bool mix_well = a != FERRY_E4M3FNUZ && b != FERRY_E4M3FNUZ;
    return {a,
            mix_well ? b : a,
            a_scaling,
            b_scaling,
            toss(1),
            static_cast<Fp8::Order>(draw(2, 3)),
            draw(3, 4) == 0 ? Fp8::Data::kWithNans : Fp8::Data::kIntegers};
  }

 private:
  uint64_t draw(uint64_t which, uint64_t choices) const { return mix(turn_, which) % choices; }

  std::vector<ferry_dtype> types_;
  uint64_t turn_ = 0;
};

// Whole blocks, and what is left for the last rank. With too few blocks the first ranks get none.
std::vector<int64_t> in_whole_blocks(int64_t total, int64_t ranks) {
  std::vector<int64_t> counts(ranks);
  const int64_t blocks = (total + 127) / 128;
  for (int64_t rank = 0; rank < ranks; ++rank) {
    counts[rank] = std::min(total, blocks * (rank + 1) / ranks * 128) - blocks * rank / ranks * 128;
  }
  return counts;
}

// Fits the counts to the operation and to the blocks of scales.
Problem fitted(Problem problem, const Fp8& fp8, int ranks) {
  const ferry_gemm_operation operation = problem.operation;
  const bool b_in_blocks = fp8.b_scaling == kByBlocks;
  if (fp8.a_scaling == kByBlocks || (b_in_blocks && sums(operation))) {
    problem.k_counts = in_whole_blocks(problem.k, ranks);
  }
  if (b_in_blocks && operation == FERRY_AG_GEMM)
    problem.n_counts = in_whole_blocks(problem.n, ranks);
  if (!splits_m(operation)) problem.m_counts.clear();
  if (!splits_n(operation)) problem.n_counts.clear();
  if (!splits_k(operation)) problem.k_counts.clear();
  problem.gathered = problem.gathered && gathers_a(operation);
  return problem;
}

void check_scaled(World& world, const Problem& problem, const Fp8& fp8, uint64_t seed) {
  ScaledGemm(world, fitted(problem, fp8, world.ranks()), fp8).run(seed);
}

std::vector<ferry_gemm_operation> operations_in_reach() {
  if (spans_nodes()) return {FERRY_AG_GEMM};
  return {kGemmOperations.begin(), kGemmOperations.end()};
}

bool takes_fp8(const Method& method) {
  return method.mover != FERRY_MOVER_LOAD || !moves_a(method.operation);
}

FERRY_SCENARIO(Fp8, EveryScaling, .threads = {1, 3}, .processes = {2}, .small_threads = {2},
               .nodes = {"aabb"}) {
  World world(rank);
  Turns turns(world);
  const int64_t w = rank.count();
  for (const ferry_gemm_operation operation : operations_in_reach()) {
    for (const ferry_scaling a : kScalings) {
      for (const ferry_scaling b : kScalings) {
        const Fp8 fp8 = turns.next(a, b);
        // Each operation then has each of A's scalings once, and B's take turns.
        if (is_small() && b != (+a + operation) % 3) continue;
        check_scaled(world,
                     {.m = scaled(44, 9) * w + 1,
                      .n = scaled(120, 24) + 8 * w,
                      .k = 128 * w + (turns.toss(4) ? 48 : scaled(128, 0)),
                      .dtype = turns.toss(5) ? FERRY_BF16 : FERRY_F16,
                      .bias = turns.toss(6),
                      .gathered = turns.toss(7),
                      .operation = operation,
                      .any_mover = turns.toss(8)},
                     fp8, turns.seed());
      }
    }
  }
}

FERRY_SCENARIO(Fp8, EveryValueOfEveryType, .threads = {1}, .small_threads = {1}) {
  World world(rank);
  const std::vector<ferry_dtype> types = fp8_types(world);
  for (uint64_t seed = 0; const ferry_dtype a : types) {
    for (const ferry_dtype b : types) {
      if ((a == FERRY_E4M3FNUZ) != (b == FERRY_E4M3FNUZ)) continue;
      for (const ferry_scaling scaling : kScalings) {
        const bool fast = scaling == kByTensor;
        check_scaled(world, {16, 128, 128},
                     {a, b, scaling, scaling, fast, {}, Fp8::Data::kEveryValueInA}, ++seed);
        check_scaled(world, {128, 16, 128},
                     {a, b, scaling, scaling, fast, {}, Fp8::Data::kEveryValueInB}, ++seed);
      }
    }
  }
}

// Ranks that have nothing, sizes that are multiples of nothing, and pointers that are not aligned.
FERRY_SCENARIO(Fp8, RaggedShards, .threads = {4}, .small_threads = {3}, .nodes = {"aabb"}) {
  World world(rank);
  Turns turns(world);
  const int64_t w = rank.count();
  const auto all_at = [&](int64_t owner, int64_t total) {
    std::vector<int64_t> counts(w);
    counts[owner % w] = total - 3;
    counts[(owner + 2) % w] += 3;
    return counts;
  };
  for (const ferry_gemm_operation operation : operations_in_reach()) {
    for (const ferry_scaling scaling : kScalings) {
      if (is_small() && scaling != operation % 3) continue;
      const auto at = static_cast<int64_t>(turns.seed());
      std::vector<Problem> problems{
          {.m = 21, .n = 19, .k = 301, .padding = 3, .offset = 1, .bias = true, .gathered = true},
          {.m = 40,
           .n = 24,
           .k = 144,
           .gathered = true,
           .m_counts = all_at(at, 40),
           .n_counts = all_at(at + 1, 24),
           .k_counts = all_at(at / 2, 144)}};
      if (!is_small())
        problems.insert(problems.end(), {{1, 1, 1}, {w - 1, 130, w - 1}, {0, 16, 16}});
      for (Problem& problem : problems) {
        problem.operation = operation;
        const Fp8 fp8 = turns.next(scaling, kScalings[turns.seed() % 3]);
        check_scaled(world, problem, fp8, turns.seed());
      }
    }
  }
}

FERRY_SCENARIO(Fp8, EveryMethod, .threads = {3}, .processes = {2}, .small_threads = {2}) {
  World world(rank, {.kernel_queues = !lacks_peer_access()});
  Turns turns(world);
  const int64_t w = rank.count();
  for (int index = 0; const Method& method : all_methods()) {
    if (!takes_fp8(method)) continue;
    ++index;
    for (const ferry_scaling scaling : kScalings) {
      const bool each = moves_a(method.operation) && !is_small();
      if (!each && scaling != index % 3) continue;
      const Fp8 fp8 = turns.next(scaling, scaling);
      const int slices = moves_a(method.operation) ? 2 : 0;
      check_scaled(world,
                   method.apply({.m = scaled(40, 9) * w + 1,
                                 .n = scaled(24, 8) * w,
                                 .k = scaled(256, 128) * w,
                                 .gathered = turns.toss(4),
                                 .a = turns.toss(5) ? shared_heap() : Place::kOrdinary,
                                 .tuning = {.k_slices = slices, .chunk_bytes = 8 * kKiB}}),
                   fp8, turns.seed());
    }
  }
}

// A tile either has the loop or is refused. The last tiles of a long K are split.
FERRY_SCENARIO(Fp8, EveryTile, .threads = {2}, .small_threads = {1}) {
  World world(rank);
  Turns turns(world);
  for (const int loop : {0, 1, 2}) {
    Fp8 fp8 = turns.next(loop < 2 ? kByRows : kByBlocks, loop < 2 ? kByRows : kByBlocks);
    fp8.fast = loop == 1;
    const int64_t k = rank.is_on_host() || is_small() ? 256 : 2048;
    ScaledGemm gemm(
        world, fitted({scaled(300, 20), scaled(272, 136) * rank.count(), k}, fp8, world.ranks()),
        fp8);
    int found = 0;
    for (const int32_t* tile = world.info().tiles; *tile != 0; tile += 2) {
      gemm.tuning().tile_m = tile[0];
      gemm.tuning().tile_n = tile[1];
      if (const ferry_status status = gemm.explain()) {
        expect_error(status, FERRY_ERROR_INVALID_ARGUMENT, "tile for these FP8 operands");
      } else {
        gemm.run(++found);
      }
    }
    EXPECT_GE(found, 1);
  }
}

FERRY_SCENARIO(Fp8, SwigluAndSeveralBs, .threads = {1, 3}, .small_threads = {2}) {
  World world(rank);
  Turns turns(world);
  const int64_t w = rank.count();
  for (const ferry_gemm_operation operation : {FERRY_AG_GEMM, FERRY_AG_GEMM_K}) {
    for (const ferry_scaling scaling : kScalings) {
      Problem problem{.m = scaled(50, 9) * w + 1,
                      .n = scaled(136, 72) * w,
                      .k = 128 * (w + 1),
                      .dtype = turns.toss(4) ? FERRY_BF16 : FERRY_F16,
                      .operation = operation,
                      .swiglu = true};
      check_scaled(world, problem, turns.next(scaling, scaling), turns.seed());
      Fp8 fp8 = turns.next(scaling, scaling);
      const bool needs_blocks = scaling == kByBlocks && operation == FERRY_AG_GEMM;
      fp8.more_n = needs_blocks ? std::vector{128 * w} : std::vector{24 * w + 1, w - 1, 8 * w};
      problem.swiglu = false;
      problem.bias = problem.gathered = true;
      check_scaled(world, problem, fp8, turns.seed());
    }
  }
}

// With a residual of zeros, the norm's total is the plain result.
FERRY_SCENARIO(Fp8, BeforeANorm, .threads = {3}, .small_threads = {2}) {
  World world(rank);
  Turns turns(world);
  for (const ferry_form form : {FERRY_FORM_ONE_STAGE, FERRY_FORM_TWO_STAGE}) {
    const Fp8 fp8 = turns.next(kByBlocks, kByRows);
    const Problem problem{.m = 9,
                          .n = 64,
                          .k = 128 * rank.count(),
                          .tuning = {.form = form},
                          .operation = FERRY_GEMM_AR};
    const ScaledGemm gemm(world, problem, fp8);
    const Buffer zeros(world, problem.m * problem.n * sizeof(uint16_t)),
        normed(world, zeros.size());
    zeros.write(Bytes(zeros.size()));
    ferry_gemm_args args = gemm.args();
    const ferry_norm norm{sizeof norm, zeros.at(), zeros.at(), std::exchange(args.c, normed.at()),
                          1e-6F};
    args.norm = &norm;
    gemm.load(turns.seed());
    world.run([&] { require(ferry_gemm(world.get(), &args, world.stream())); });
    gemm.verify(turns.seed());
  }
}

// A library may lack a kind of call, which every rank then refuses. A call that only one rank's
// library objects to is done by Ferry's kernel, so odd shards and addresses must work.
FERRY_SCENARIO(Fp8, TheVendorsGemm, .threads = {3}, .small_threads = {2}) {
  World world(rank, {.settings = "vendor_gemm=1"});
  skip_without_vendor_gemm(world);
  Turns turns(world);
  const int64_t w = rank.count();
  int done = 0;
  for (const Method& method : vendor_methods()) {
    if (method.issuer != FERRY_ISSUER_HOST) continue;
    for (const ferry_scaling scaling : kScalings) {
      Fp8 fp8 = turns.next(scaling, scaling);
      if (is_small() && !turns.toss(7)) continue;
      const bool awkward = turns.toss(4);
      if (!awkward) fp8.order = scaling == kByBlocks ? Fp8::Order::kByColumns : Fp8::Order::kDense;
      if (gathers_a(method.operation) && scaling != kByBlocks) fp8.more_n = {16 * w};
      const Problem problem = method.apply({.m = scaled(32, 8) * w + (awkward ? 1 : 0),
                                            .n = 16 * w,
                                            .k = 128 * w,
                                            .offset = awkward ? rank.index() : 0,
                                            .bias = turns.toss(5),
                                            .gathered = turns.toss(6),
                                            .tuning = {.chunk_bytes = 8 * kKiB}});
      const ScaledGemm gemm(world, fitted(problem, fp8, world.ranks()), fp8);
      const bool by_owner =
          moves_a(method.operation) && splits_k(method.operation) && scaling != kByBlocks;
      if (const ferry_status status = gemm.explain();
          by_owner || (status != FERRY_OK && !rank.is_on_host())) {
        expect_error(status, FERRY_ERROR_UNSUPPORTED, "the vendor's GEMM is unavailable: it");
        continue;
      }
      gemm.run(turns.seed());
      ++done;
    }
  }
  if (done == 0) skip("the vendor's GEMM has no FP8");
}

// Calls of several kinds follow each other in one workspace, and each gets new scales every time.
FERRY_SCENARIO(Fp8, GraphsReplay, .threads = {3}, .processes = {2}, .small_threads = {2}) {
  World world(rank);
  Turns turns(world);
  const int64_t w = rank.count();
  std::deque<ScaledGemm> gemms;
  std::vector<Graph> graphs;
  for (const ferry_gemm_operation operation : {FERRY_AG_GEMM, FERRY_A2A_GEMM, FERRY_GEMM_RS}) {
    for (const ferry_scaling scaling : kScalings) {
      if (is_small() && operation != FERRY_AG_GEMM && scaling != kByRows) continue;
      const Fp8 fp8 = turns.next(scaling, scaling);
      Problem problem{.m = 8 * w + 1, .n = 8 * w, .k = 128 * w, .operation = operation};
      if (moves_a(operation) && turns.toss(4)) problem.tuning.direction = FERRY_DIRECTION_PULL;
      const ScaledGemm& gemm = gemms.emplace_back(world, fitted(problem, fp8, world.ranks()), fp8);
      graphs.push_back(world.capture([&gemm] { gemm.enqueue(); }));
    }
  }
  for (int round = 0, call = 0; round < scaled(8, 2); ++round) {
    for (size_t i = 0; i < gemms.size(); ++i) gemms[i].load(100 * round + i);
    world.run([&] {
      for (size_t i = 0; i < gemms.size(); ++i) {
        world.jostle(call++);
        round > 0 && (round + i + world.rank()) % 3 == 0 ? gemms[i].enqueue() : graphs[i]();
      }
    });
    for (size_t i = 0; i < gemms.size(); ++i) gemms[i].verify(100 * round + i);
  }
}

// With simulated links, a call with a tag lays in place what the thin copies leave out.
FERRY_SCENARIO(Fp8, PassivePeers, .threads = {1}, .small_threads = {1}) {
  skip_without_peer_access("a passive peer");
  for (const int links : {0, 4}) {
    const int ranks = scaled(10, 3);
    World world(rank, {.settings = links > 0 ? fmt::format("simulated_links={}", links) : "",
                       .passive_ranks = ranks,
                       .passive_rank = 1});
    Turns turns(world);
    for (const ferry_gemm_operation operation : {FERRY_AG_GEMM, FERRY_AG_GEMM_K, FERRY_A2A_GEMM}) {
      for (int turn = 0; turn < scaled(9, 3); ++turn) {
        Fp8 fp8 = turns.next(kScalings[turn % 3], kByRows);
        fp8.order = static_cast<Fp8::Order>((turn / 3 + operation) % 3);
        const Problem problem{.m = scaled(130, 10),
                              .n = 8 * ranks,
                              .k = 128 * ranks + 144,
                              .a = Place::kDeviceHeap,
                              .operation = operation,
                              .any_mover = turns.toss(4)};
        const ScaledGemm gemm(world, fitted(problem, fp8, ranks), fp8);
        gemm.load(turns.seed());
        ferry_gemm_args args = gemm.args();
        args.tag = 1;
        if (links > 0) world.run([&] { require(ferry_gemm(world.get(), &args, world.stream())); });
        world.run([&] { gemm.enqueue(); });
        gemm.verify(turns.seed());
        args.a_scales = {args.b_scales.data};
        expect_error(ferry_gemm(world.get(), &args, world.stream()), FERRY_ERROR_INVALID_ARGUMENT,
                     "a_scales must be in the heap");
      }
    }
  }
}

FERRY_SCENARIO(Fp8, RanksThatDisagreeGetAMismatch, .threads = {2}, .small_threads = {2}) {
  for (int change = 0; change < 6; ++change) {
    World world(rank);
    const std::vector<ferry_dtype> types = fp8_types(world);
    if (change < 2 && types.size() == 1) continue;
    // Where there is e4m3fnuz, its NaN is tested too.
    const ferry_dtype type = change < 2 ? types.front() : types[types.size() / 2];
    Fp8 fp8{type, type};
    Problem problem{.m = 20, .n = 32, .k = 128, .gathered = true};
    if (rank.index() == 1) {
      if (change < 2) (change == 0 ? fp8.a_dtype : fp8.b_dtype) = types.back();
      if (change == 2) fp8.a_scaling = kByTensor;
      if (change == 3) fp8.b_scaling = kByTensor;
      if (change == 4) problem.dtype = FERRY_F16;
      fp8.fast = change == 5;
    }
    const ScaledGemm gemm(world, problem, fp8);
    gemm.load(1);
    world.expect_a_fault();
    EXPECT_EQ(world.attempt([&] { return gemm.call(); }), FERRY_ERROR_MISMATCH);
    gemm.verify_spoiled();
  }
}

FERRY_SCENARIO(Fp8, Refusals, .threads = {2}, .small_threads = {2}) {
  World world(rank);
  const std::vector<ferry_dtype> types = fp8_types(world);
  const ScaledGemm gemm(world, {.m = 16, .n = 256, .k = 256, .gathered = true},
                        {types.front(), types.front(), kByBlocks, kByBlocks});
  const auto refuses = [&](ferry_status status, const char* cause, const auto& change) {
    ferry_gemm_args args = gemm.args();
    change(args);
    expect_error(ferry_gemm(world.get(), &args, world.stream()), status, cause);
  };
  const auto invalid = [&](const char* cause, const auto& change) {
    refuses(FERRY_ERROR_INVALID_ARGUMENT, cause, change);
  };
  const auto floats = [](const void* pointer, size_t offset = 0) {
    return reinterpret_cast<const float*>(static_cast<const std::byte*>(pointer) + offset);
  };
  invalid("b_dtype is 0", [](auto& args) { args.b_dtype = 0; });
  invalid("a_dtype is 1", [](auto& args) { args.a_dtype = FERRY_F16; });
  invalid("dtype is 4", [](auto& args) { args.dtype = FERRY_E4M3FN; });
  for (const ferry_dtype other : {FERRY_E4M3FN, FERRY_E5M2}) {
    invalid("multiplies e4m3fnuz by another", [&](auto& args) {
      args.a_dtype = other;
      args.b_dtype = FERRY_E4M3FNUZ;
    });
  }
  invalid("b_scales is given, but", [](auto& args) { args.a_dtype = args.b_dtype = 0; });
  invalid("up_scales is given, but", [](auto& args) { args.up_scales = args.b_scales; });
  invalid("a_scales.data is null", [](auto& args) { args.a_scales.data = nullptr; });
  invalid("b_scales.data is null", [](auto& args) { args.b_scales.data = nullptr; });
  invalid("a_scales.scaling is 3", [](auto& args) { args.a_scales.scaling = 3; });
  invalid("b_scales.row_stride is -1", [](auto& args) { args.b_scales.row_stride = -1; });
  invalid("a_scales is not aligned",
          [&](auto& args) { args.a_scales.data = floats(args.a_scales.data, 2); });
  invalid("c overlaps b_scales", [&](auto& args) { args.b_scales.data = floats(args.c); });
  invalid("gathered_a overlaps a_scales",
          [&](auto& args) { args.a_scales.data = floats(args.gathered_a); });
  invalid("up_scales.scaling is 0, but that of b_scales is 2", [](auto& args) {
    args.activation = FERRY_ACTIVATION_SWIGLU;
    args.up = args.b;
  });
  const std::array<int64_t, 2> cutting{64, 192};
  invalid("split of n cuts a block of B's scales",
          [&](auto& args) { args.n_counts = cutting.data(); });
  invalid("split of k cuts a block of A's scales", [&](auto& args) {
    args.operation = FERRY_AG_GEMM_K;
    args.k_counts = cutting.data();
  });
  invalid("split of k cuts a block of B's scales", [&](auto& args) {
    args = {.size = sizeof args,
            .operation = FERRY_GEMM_RS,
            .m = 2,
            .n = 2,
            .k = 128,
            .a_dtype = args.a_dtype,
            .b_dtype = args.b_dtype,
            .b_scales = args.b_scales};
  });

  constexpr ferry_status kLacking = FERRY_ERROR_UNSUPPORTED;
  const ferry_tuning load{.size = sizeof load, .mover = FERRY_MOVER_LOAD};
  refuses(kLacking, "mover load", [&](auto& args) { args.tuning = &load; });
  refuses(kLacking, "FERRY_LAYOUT_NK", [](auto& args) { args.b_layout = FERRY_LAYOUT_KN; });
  for (const ferry_dtype type : {FERRY_E4M3FN, FERRY_E4M3FNUZ, FERRY_E5M2}) {
    if (std::ranges::count(types, type) > 0) continue;
    refuses(kLacking, "does not multiply", [&](auto& args) { args.a_dtype = args.b_dtype = type; });
  }
  gemm.run(1);
}

}  // namespace
}  // namespace ferry::conformance
