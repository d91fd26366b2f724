// AG-GEMM with SwiGLU in its epilogue, against float64.
#include "tests/conformance/harness/gemm_methods.hpp"

namespace ferry::conformance {
namespace {

Problem gated(Problem problem) {
  problem.swiglu = problem.real = true;
  return problem;
}

void skip_without_own_kernels(const World& world) {
  if (world.info().tiles[0] == 0) skip("SwiGLU needs Ferry's own GEMM kernels");
}

FERRY_SCENARIO(Swiglu, Shapes, .threads = {1, 3}, .processes = {2}, .small_threads = {2},
               .nodes = {"aabb"}) {
  World world(rank);
  skip_without_own_kernels(world);
  const int64_t w = rank.count(), m = scaled(300, 20), k = scaled(200, 72);
  const int64_t n = scaled(136, 72) * w;
  Problem lopsided = gated({.m = m, .n = 24, .k = k, .gathered = true});
  lopsided.m_counts = lopsided.n_counts = std::vector<int64_t>(w);
  lopsided.m_counts.back() = lopsided.m;
  lopsided.n_counts.front() = lopsided.n;
  check_all(world, {gated({m, n, k, FERRY_BF16}), lopsided,
                    gated({m + 1, n + 1, k + 1, FERRY_F16, FERRY_LAYOUT_NK, 3, 1})});
  if (is_small()) return;
  // Sums of integers reach far into both tails of the sigmoid.
  check_all(world, {gated({1, 1, 1}),
                    gated({m, n + w, k, FERRY_F16, FERRY_LAYOUT_NK, 8}),
                    gated({w - 1, n, k - 3}),
                    {.m = 40, .n = n, .k = 2048, .swiglu = true}});
  check_replay(world, {gated({40, 8 * w, 64}), gated({7, 8 * w + 1, 33}), {40, 16 * w, 64}}, 9);
}

FERRY_SCENARIO(Swiglu, EveryMethod, .threads = {3}) {
  World world(rank, {.kernel_queues = true});
  skip_without_own_kernels(world);
  const int64_t w = rank.count();
  for (uint64_t seed = 0; const Method& method : all_methods()) {
    if (!gathers_a(method.operation)) continue;
    const Problem problem{.m = 40 * w + 1,
                          .n = 24 * w,
                          .k = 64 * w,
                          .gathered = ++seed % 2 == 0,
                          .tuning = {.chunk_bytes = 8 * kKiB}};
    Gemm(world, method.apply(gated(problem))).run(seed);
  }
}

// A tile either has the epilogue or is refused. The last tiles of a long K are split.
FERRY_SCENARIO(Swiglu, EveryTile, .threads = {2}, .small_threads = {1}) {
  World world(rank);
  skip_without_own_kernels(world);
  const int64_t k = rank.is_on_host() || is_small() ? 64 : 1024;
  Gemm gemm(world, gated({scaled(140, 40), scaled(200, 136) * rank.count(), k}));
  int found = 0;
  for (const int32_t* tile = world.info().tiles; *tile != 0; tile += 2) {
    gemm.tuning().tile_m = tile[0];
    gemm.tuning().tile_n = tile[1];
    const ferry_gemm_args args = gemm.args();
    ferry_plan_info plan{sizeof plan};
    if (const ferry_status status = ferry_gemm_explain(world.get(), &args, &plan)) {
      expect_error(status, FERRY_ERROR_INVALID_ARGUMENT, "tile and SwiGLU");
    } else {
      gemm.run(++found);
    }
  }
  EXPECT_GE(found, 2);
}

// The other rank's B is as wide as the gate and up together.
FERRY_SCENARIO(Swiglu, APlainCallIsAMismatch, .threads = {2}, .small_threads = {2}) {
  for (const ferry_direction direction : {FERRY_DIRECTION_PUSH, FERRY_DIRECTION_PULL}) {
    World world(rank);
    skip_without_own_kernels(world);
    const Gemm gemm(world, {.m = 20,
                            .n = 32 * (rank.index() + 1),
                            .k = 64,
                            .tuning = {.direction = direction},
                            .swiglu = rank.index() == 0});
    gemm.load(1);
    world.expect_a_fault();
    EXPECT_EQ(world.attempt([&] { return gemm.call(world.stream()); }), FERRY_ERROR_MISMATCH);
    gemm.verify_spoiled();
  }
}

FERRY_SCENARIO(Swiglu, Refusals, .threads = {1}) {
  World world(rank);
  skip_without_own_kernels(world);
  const Gemm gemm(world, gated({8, 8, 8}));
  const auto refuses = [&](ferry_status status, const char* cause, const auto& change) {
    ferry_gemm_args args = gemm.args();
    change(args);
    expect_error(ferry_gemm(world.get(), &args, world.stream()), status, cause);
  };
  constexpr ferry_status kInvalid = FERRY_ERROR_INVALID_ARGUMENT,
                         kLacking = FERRY_ERROR_UNSUPPORTED;
  const ferry_tuning vendor{.size = sizeof vendor, .gemm = FERRY_MULTIPLIER_VENDOR};
  refuses(kInvalid, "activation is 2", [](auto& args) { args.activation = 2; });
  refuses(kInvalid, "up is given", [](auto& args) { args.activation = FERRY_ACTIVATION_NONE; });
  refuses(kInvalid, "up is null", [](auto& args) { args.up = nullptr; });
  refuses(kInvalid, "ld_up is 7", [](auto& args) { args.ld_up = 7; });
  refuses(kInvalid, "c overlaps up", [](auto& args) { args.c = const_cast<void*>(args.up); });
  refuses(kInvalid, "takes no bias", [](auto& args) { args.bias = args.b; });
  refuses(kInvalid, "gemm-rs cannot have an activation",
          [](auto& args) { args.operation = FERRY_GEMM_RS; });
  refuses(kLacking, "FERRY_LAYOUT_NK", [](auto& args) { args.b_layout = FERRY_LAYOUT_KN; });
  refuses(kLacking, "the vendor's GEMM has no SwiGLU", [&](auto& args) { args.tuning = &vendor; });
  gemm.run(1);
}

}  // namespace
}  // namespace ferry::conformance
