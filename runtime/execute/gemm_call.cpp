// Binds a fused GEMM.
#include <algorithm>
#include <bit>

#include "base/digest.hpp"
#include "base/in_range.hpp"
#include "ferry/detail/footprint.hpp"
#include "runtime/execute/bound_plan.hpp"
#include "runtime/plan/choose/gemm_refusals.hpp"
#include "runtime/plan/gemm_planner.hpp"
#include "runtime/world/log_choices.hpp"

namespace ferry {
namespace {

constexpr int64_t kLargestLd = int64_t{2} * FERRY_MAX_DIMENSION;

// A caller's matrix, at the device's address. That is null if it is empty.
struct Matrix {
  const char* name;
  MatrixView view{};
  Footprint footprint{};

  Buffer buffer(const std::optional<Location>& location = {}) const {
    return {view.data, view.ld, location, name};
  }
};

Matrix read_matrix(const World& world, const ConstMatrixView& given, const Rect& block,
                   const char* name, const char* ld_name) {
  MatrixView view{nullptr, given.ld != 0 ? given.ld : block.columns, given.dtype};
  if (view.ld < block.columns || view.ld > kLargestLd) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is {}; it must be from {}, the length of a row, to {}",
         ld_name, view.ld, block.columns, kLargestLd);
  }
  if (block.area() == 0) return {name, view};
  const int64_t size = element_bytes(view.dtype);
  require_aligned(given.data, size, name);
  view.data =
      world.resolve(given.data, (block.rows - 1) * view.pitch() + block.columns * size, name);
  return {name, view, footprint_of(view, block.rows, block.columns)};
}

bool differ(const std::vector<int32_t>& counts) {
  return std::ranges::adjacent_find(counts, std::not_equal_to()) != counts.end();
}

// Kernels are fastest on device memory with 16-byte rows, which the workspace always is.
InPlace in_place_policy(const Matrix& a, const std::optional<Location>& location) {
  if (location) return location->memory == FERRY_MEMORY_DEVICE ? InPlace::kAlways : InPlace::kNever;
  return a.view.has_whole_vectors() ? InPlace::kIfNoMoreTiles : InPlace::kNever;
}

// All that must be equal on every rank for their plans to fit together, but for buffers' places.
Call call_of(const ferry_gemm_args& args, const GemmProblem& problem, const BoundPlan& bound,
             size_t workspace_bytes) {
  const CachedPlan& plan = *bound.plan;
  Call call{static_cast<Operation>(static_cast<uint32_t>(Operation::kGemm) + problem.operation),
            problem.a_dtype, static_cast<uint32_t>(problem.m.size),
            static_cast<uint32_t>(problem.n.size), static_cast<uint32_t>(problem.k.size)};
  const Tuning& tuning = plan.choice.tuning;
  Digest digest;
  digest.add(call, tuning.phases, tuning.chunk_bytes, tuning.k_slices, tuning.queues, plan.mover,
             plan.issuer, plan.form, plan.direction, plan.route, plan.gemm, args.tag,
             args.average != 0, args.own_bias != 0, bound.norm.digest);
  if (!plan.choice.compared.empty()) {
    const GemmDetails& found = plan.choice.compared.front().method.details;
    digest.add(found.chunk_bytes, found.k_slices, found.queues);
  }
  // A graph keeps the workspace of its capture, where a later call would not look.
  digest.add(workspace_bytes);
  for (const Dimension* dimension : {&problem.m, &problem.n, &problem.k}) {
    for (const int32_t count : dimension->counts) digest.add(count);
  }
  digest.add(problem.swiglu);
  if (problem.is_scaled()) {
    digest.add(problem.b_dtype, problem.c_dtype, problem.a_scaling, problem.b_scaling,
               problem.fast_accumulation);
  }
  for (const Dimension& pair : problem.pairs) {
    digest.add(pair.size);
    for (const int32_t count : pair.counts) digest.add(count);
  }
  call.digest = digest.folded();
  return call;
}

bool may_forward(const GemmProblem& problem, const PeerQueues& peer_queues) {
  const ferry_route route = problem.tuning.route;
  return problem.gathers_a() && problem.tuning.mover <= FERRY_MOVER_ENGINE &&
         (route == FERRY_ROUTE_RING || (route == FERRY_ROUTE_AUTO && peer_queues.prefers_ring()));
}

Simulation simulation_of(const World& world, const ferry_gemm_args& args) {
  if (world.roster.simulated_links == 0) return Simulation::kNone;
  return args.tag != 0 ? Simulation::kLayInPlace : Simulation::kMirror;
}

// A GEMM stores its own term and those that land in simulated peers' C with one leading dimension.
void require_simulable(const GemmProblem& problem, const BoundPlan& bound) {
  const int64_t pitch = workspace_pitch(problem.n.size, problem.c_dtype);
  const TiledGemm* gemm = bound.plan->ranks.front().tiled_gemm();
  if (gemm != nullptr && gemm->reach == Reach::kWritesOwner &&
      bound.buffers[kC].output.ld != pitch) {
    fail(FERRY_ERROR_UNSUPPORTED, "a simulated sum by mover load needs an ldc of {}", pitch);
  }
}

// All that a call's plan depends on. It is the call as it came, so a hit reads no table.
struct Key {
  GemmProblem problem;
  int units;
  int ring_units;  // should an entry choose the ring
  Simulation simulation;

  bool operator==(const Key&) const = default;
  uint64_t tag() const {
    Digest digest;
    digest.add(problem.m.size, problem.n.size, problem.k.size);
    return digest.value();
  }
};

// What messages call the fields of each pair.
struct PairNames {
  const char *b, *ldb, *bias, *c, *ldc, *b_scales;
};
#define FERRY_PAIR_NAMES(prefix) \
  PairNames { prefix "b", prefix "ldb", prefix "bias", prefix "c", prefix "ldc", prefix "b_scales" }
constexpr std::array<PairNames, kMaxPairs> kPairNames{
    FERRY_PAIR_NAMES(""), FERRY_PAIR_NAMES("more_pairs[0]."), FERRY_PAIR_NAMES("more_pairs[1]."),
    FERRY_PAIR_NAMES("more_pairs[2].")};
#undef FERRY_PAIR_NAMES

struct PairMatrices {
  Matrix b{"b"}, bias{"bias"}, c{"c"};
  GivenScales b_scales;
};

// With SwiGLU, the second has up as its B, and nothing else.
std::array<PairMatrices, kMaxPairs> read_pairs(const World& world, const ferry_gemm_args& args,
                                               const GemmProblem& problem) {
  const ferry_dtype in = problem.b_dtype, out = problem.c_dtype;
  const int64_t k = problem.b_of(problem.rank).columns;
  const Rect own_c = problem.c_of(problem.rank);
  const auto stored_b = [&](int64_t n) {
    return problem.b_layout == FERRY_LAYOUT_NK ? Rect{0, n, 0, k} : Rect{0, k, 0, n};
  };
  const auto scales_of_b = [&](const ferry_scales& given, int64_t n, const char* name) {
    if (problem.is_scaled())
      return read_scales(world, given, problem.b_scaling, stored_b(n), kScaleBlock, name);
    require_no_scales(given, name);
    return GivenScales{};
  };
  if (!problem.swiglu) require_no_scales(args.up_scales, "up_scales");
  const ferry_gemm_pair first{.b = args.b,
                              .ldb = args.ldb,
                              .bias = args.bias,
                              .c = args.c,
                              .ldc = args.ldc,
                              .b_scales = args.b_scales};
  const std::array widths = problem.widths_of(problem.rank);
  std::array<PairMatrices, kMaxPairs> pairs;
  for (int i = 0; i <= args.more_pair_count; ++i) {
    const ferry_gemm_pair& given = i == 0 ? first : args.more_pairs[i - 1];
    const PairNames& names = kPairNames[i];
    const int64_t n = widths[i] / (problem.swiglu ? 2 : 1);
    const Rect c{0, own_c.rows, 0, problem.moves_a() ? n : own_c.columns};
    pairs[i].b = read_matrix(world, {given.b, given.ldb, in}, stored_b(n), names.b, names.ldb);
    pairs[i].c = read_matrix(world, {given.c, given.ldc, problem.normed.value_or(out)}, c, names.c,
                             names.ldc);
    pairs[i].bias = read_matrix(world, {given.bias, 0, out},
                                {0, given.bias != nullptr ? 1 : 0, 0, n}, names.bias, "n");
    pairs[i].b_scales = scales_of_b(given.b_scales, n, names.b_scales);
    if (!problem.swiglu) continue;
    pairs[1].b = read_matrix(world, {args.up, args.ld_up, in}, stored_b(n), "up", "ld_up");
    pairs[1].b_scales = scales_of_b(args.up_scales, n, "up_scales");
  }
  return pairs;
}

// Once the matrices are bound.
void bind_scales(const World& world, const ferry_gemm_args& args,
                 std::span<const PairMatrices> pairs, const Matrix& all, GemmProblem& problem,
                 BoundPlan& bound) {
  if (!problem.is_scaled()) return require_no_scales(args.a_scales, "a_scales");
  Parameters& parameters = bound.parameters;
  parameters.a_scales = read_scales(world, args.a_scales, problem.a_scaling,
                                    problem.a_of(problem.rank), 1, "a_scales");
  const auto require_unwritten = [&](const GivenScales& scales) {
    for (const PairMatrices& pair : pairs) require_apart(pair.c, scales);
    require_apart(all, scales);
  };
  require_unwritten(parameters.a_scales);
  for (int i = 0; i < kMaxPairs; ++i) {
    require_unwritten(pairs[i].b_scales);
    parameters.b_scales[i] = pairs[i].b_scales.scales;
  }
  parameters.a_span = problem.a_span();
  parameters.b_span = problem.b_span();
  parameters.fast_accumulation = problem.fast_accumulation;
  if (problem.moves_scales()) {
    bound.buffers.push_back(
        {buffer_of_a_scales(world, args.a_scales, parameters.a_scales, problem)});
  }
}

void bind_operands(const World& world, const ferry_gemm_args& args, GemmProblem& problem,
                   BoundPlan& bound) {
  const ferry_dtype in = problem.a_dtype;
  const Rect own_a = problem.a_of(problem.rank);
  const Matrix a = read_matrix(world, {args.a, args.lda, in}, own_a, "a", "lda");
  const std::array pairs = read_pairs(world, args, problem);
  const Matrix all = problem.hands_over_a
                         ? read_matrix(world, {args.gathered_a, args.ld_gathered, in},
                                       {0, args.m, 0, args.k}, "gathered_a", "ld_gathered")
                         : Matrix{"gathered_a"};
  for (const PairMatrices& pair : std::span(pairs).first(args.more_pair_count + 1)) {
    require_apart(pair.c, a);
    for (const PairMatrices& other : pairs) {
      require_apart(pair.c, other.b);
      require_apart(pair.c, other.bias);
      if (&other < &pair) require_apart(pair.c, other.c);
    }
    require_apart(pair.c, all);
  }
  for (const PairMatrices& pair : pairs) {
    require_apart(all, pair.b);
    require_apart(all, pair.bias);
  }
  const bool a_in_all =
      all.view.data != nullptr &&
      ConstMatrixView{args.gathered_a, all.view.ld, in}.at(own_a.row, own_a.column) == args.a;
  if (!a_in_all) {
    require_apart(all, a, ", but not at this rank's part");
  } else if (a.view.ld != all.view.ld && a.footprint.rows > 1) {
    require_apart(all, a, ", but lda is not ld_gathered");
  }

  Parameters& parameters = bound.parameters;
  const Matrix& c = pairs[0].c;
  bound.results = {c.footprint, all.footprint};
  static_assert(Outputs::kOthers >= kMaxPairs - 1);
  for (int i = 0; i < kMaxPairs; ++i) {
    const PairMatrices& pair = pairs[i];
    parameters.pairs[i] =
        Pair::of({pair.b.view.data, pair.b.view.ld}, pair.c.view, pair.bias.view.data);
    if (i > 0) bound.results.others[i - 1] = pair.c.footprint;
  }
  parameters.a_dtype = in;
  parameters.b_dtype = problem.b_dtype;
  parameters.b_layout = problem.b_layout;
  parameters.swiglu = problem.swiglu;
  if (problem.sums() && problem.ranks > 1 && args.own_bias == 0) {
    parameters.sum.bias = std::exchange(parameters.pairs[0].bias, nullptr);
  }
  bound.buffers = {{a.buffer(), all.buffer()}, {{}, c.buffer()}};
  bind_scales(world, args, pairs, all, problem, bound);
  if (args.norm != nullptr) {
    const auto named = [](const auto& array) {
      return NamedFootprint{array.name, array.footprint};
    };
    return bind_norm(world, args.norm, problem.c_dtype, problem.c_of(problem.rank), c.buffer(),
                     {named(a), named(pairs[0].b), named(pairs[0].bias), named(parameters.a_scales),
                      named(pairs[0].b_scales)},
                     bound);
  }

  const bool moves_a = problem.moves_a();
  Buffer& moved = moves_a ? bound.buffers[kA].input : bound.buffers[kC].output;
  const std::optional<Location> location = world.heap.locate(moves_a ? args.a : args.c);
  const bool passive = world.roster.passive_peers;
  if (passive && !location) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "with passive peers, {} must be in the heap", moved.name);
  }
  if (moves_a) problem.in_place = in_place_policy(a, location);
  problem.gathered_suits =
      problem.hands_over_a && world.device.traits().coherent_outside_heap &&
      all.view.has_whole_vectors(args.k) &&
      (a.view.data == nullptr || a.view.has_whole_vectors()) &&
      world.heap.locate(args.gathered_a).value_or(Location{}).memory == FERRY_MEMORY_DEVICE;
  const bool ragged = moves_a ? differ(problem.k.counts)
                              : problem.op().c == FERRY_DIMENSION_N && differ(problem.n.counts);
  // Each rank's part of gathered_a lies at another place, where peers would not look for it. And
  // peers write C unasked, so they must not need one leading dimension for blocks of several
  // widths.
  problem.in_heap = location && (passive || (moves_a ? !a_in_all : !ragged));
  problem.ld_differs = ragged && (moves_a ? args.lda : args.ldc) == 0;
  if (problem.ld_differs) moved.ld = 0;
  if (problem.in_heap) moved.location = location;
}

}  // namespace

BoundPlan bind_gemm(World& world, const ferry_gemm_args& args, const ferry_tuning& tuning) {
  BoundPlan bound;
  GemmProblem problem = read_shape(args, world.roster.ranks());
  problem.tuning = read_tuning(tuning);
  problem.rank = world.roster.rank;
  const Simulation simulation = simulation_of(world, args);
  problem.passive_peers =
      world.roster.passive_peers && (simulation == Simulation::kNone || problem.moves_a());
  problem.hands_over_a = args.gathered_a != nullptr;
  problem.a_dtype = problem.b_dtype = problem.c_dtype =
      checked_enum(args.dtype, FERRY_F16, "dtype");
  read_fp8(args, problem);
  problem.b_layout = checked_enum(args.b_layout, FERRY_LAYOUT_KN, "b_layout");
  read_products(args, problem);
  if (problem.swiglu && problem.b_layout != FERRY_LAYOUT_NK) {
    fail(FERRY_ERROR_UNSUPPORTED, "SwiGLU needs the gate and up as [n, k], in FERRY_LAYOUT_NK");
  }
  bound.phases = problem.tuning.phases;
  bound.traced = tuning.trace != 0;
  require_sense(problem);
  if (args.own_bias != 0) {
    refuse_if(!problem.sums(), problem, "own_bias", "nothing is summed");
    refuse_if(args.average != 0, problem, "own_bias", "average is set");
    refuse_if(args.bias != nullptr && problem.b_of(problem.rank).columns == 0, problem, "own_bias",
              "this rank has a bias, but no part of K, and so no product");
  }
  if (args.average != 0) {
    if (!problem.sums())
      fail(FERRY_ERROR_INVALID_ARGUMENT, "average is set, but nothing is summed");
    // A power of two adds no rounding error that could carry the sum out of range.
    const auto divisor = static_cast<float>(std::bit_ceil<unsigned>(problem.ranks));
    bound.parameters.scale = 1 / divisor;
    bound.parameters.sum.scale = divisor / static_cast<float>(problem.ranks);
  }
  if (world.roster.nodes.several()) require_across_nodes(problem);
  if (args.norm != nullptr) {
    const ferry_dtype normed = normed_dtype(args.norm, problem.c_dtype);
    if (problem.normed) problem.normed = normed;
  }
  bind_operands(world, args, problem, bound);

  const PeerQueues& peer_queues = *world.peer_queues;
  const auto units_for = [&](const GemmProblem& tuned) {
    return peer_queues.gemm_units(may_forward(tuned, peer_queues) || world.roster.nodes.several() ||
                                  bound.traced);
  };
  const int units = units_for(problem);
  const Key key{std::move(problem), units,
                world.chooser.entries().empty() ? 0 : peer_queues.gemm_units(true), simulation};
  bool is_new = false;
  bound.plan = world.plans.get(key, key.tag(), world.roster.rank, [&] {
    is_new = true;
    Choice choice;
    Plan plan = world.chooser.plan(
        key.problem, static_cast<int64_t>(world.heap.workspace_bytes()),
        [&](const GemmProblem& tuned) { return peer_queues.hardware(units_for(tuned)); }, choice);
    return CachedPlan{std::move(plan), std::move(choice), simulation};
  });
  if (simulation != Simulation::kNone) require_simulable(key.problem, bound);
  bound.call = call_of(args, key.problem, bound, world.heap.workspace_bytes());
  if (is_new) log_new_plan(world, bound.call, *bound.plan, bound.plan->choice);
  return bound;
}

}  // namespace ferry
