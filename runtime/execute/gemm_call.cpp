#include "runtime/execute/gemm_call.hpp"

#include <algorithm>
#include <bit>

#include "base/in_range.hpp"
#include "ferry/detail/footprint.hpp"
#include "runtime/execute/round.hpp"
#include "runtime/plan/gemm_planner.hpp"
#include "runtime/world/choices.hpp"

namespace ferry {
namespace {

constexpr int64_t kLargestLd = int64_t{2} * FERRY_MAX_DIMENSION;

// A row-major matrix of 2-byte elements, at the device's address. Null if it is empty.
struct Matrix {
  const char* name;
  uint16_t* data = nullptr;
  int64_t ld = 0;
  Footprint footprint;
};

Matrix read_matrix(const World& world, const void* pointer, int64_t rows, int64_t columns,
                   int64_t ld, const char* name, const char* ld_name) {
  if (ld == 0) ld = columns;
  if (ld < columns || ld > kLargestLd) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is {}; it must be from {}, the length of a row, to {}",
         ld_name, ld, columns, kLargestLd);
  }
  if (rows == 0 || columns == 0) return {name, nullptr, ld};
  if (reinterpret_cast<uintptr_t>(pointer) % kElementBytes != 0) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is not aligned to its 2-byte elements", name);
  }
  const auto bytes = static_cast<size_t>(((rows - 1) * ld + columns) * kElementBytes);
  auto* data = static_cast<uint16_t*>(world.resolve(pointer, bytes, name));
  const Footprint footprint{reinterpret_cast<uintptr_t>(data), static_cast<uint64_t>(rows),
                            static_cast<uint64_t>(columns * kElementBytes),
                            static_cast<uint64_t>(ld * kElementBytes)};
  return {name, data, ld, footprint};
}

void require_apart(const Matrix& output, const Matrix& other, const char* remark = "") {
  if (overlap(output.footprint, other.footprint)) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} overlaps {}{}", output.name, other.name, remark);
  }
}

// Kernels are fastest on device memory with 16-byte rows, which the workspace always is.
InPlace in_place_policy(const Matrix& a, const std::optional<Location>& location) {
  if (location) return location->memory == FERRY_MEMORY_DEVICE ? InPlace::kAlways : InPlace::kNever;
  const bool aligned = reinterpret_cast<uintptr_t>(a.data) % 16 == 0 && a.ld % 8 == 0;
  return aligned ? InPlace::kIfNoMoreTiles : InPlace::kNever;
}

// All that must be equal on every rank for their plans to fit together, but for operands' places.
Call call_of(const ferry_gemm_args& args, const GemmProblem& problem, ferry_dtype dtype,
             const CachedPlan& plan) {
  Call call{static_cast<Operation>(static_cast<uint32_t>(Operation::kGemm) + problem.operation),
            dtype, static_cast<uint32_t>(problem.m.size), static_cast<uint32_t>(problem.n.size),
            static_cast<uint32_t>(problem.k.size)};
  const Tuning& tuning = plan.choice.tuning;
  Digest digest;
  digest.add(call, tuning.phases, tuning.chunk_bytes, tuning.k_slices, tuning.queues, plan.mover,
             plan.issuer, plan.form, plan.direction, plan.route, plan.gemm, args.tag,
             args.average != 0);
  for (const Dimension* dimension : {&problem.m, &problem.n, &problem.k}) {
    for (const int32_t count : dimension->counts) digest.add(count);
  }
  call.digest = digest.folded();
  return call;
}

bool may_forward(const GemmProblem& problem, const PeerQueues& peer_queues) {
  const ferry_route route = problem.tuning.route;
  return problem.gathers_a() && problem.tuning.mover <= FERRY_MOVER_ENGINE &&
         (route == FERRY_ROUTE_RING || (route == FERRY_ROUTE_AUTO && peer_queues.prefers_ring()));
}

// All that a call's plan depends on. It is the call as it came, so a hit reads no table.
struct Key {
  GemmProblem problem;
  ferry_dtype dtype;
  int units;
  int ring_units;  // should an entry choose the ring

  bool operator==(const Key&) const = default;
  uint64_t tag() const {
    Digest digest;
    digest.add(problem.m.size, problem.n.size, problem.k.size);
    return digest.value();
  }
};

}  // namespace

GemmCall::GemmCall(World& world, const ferry_gemm_args& args, const ferry_tuning& tuning)
    : world_(world) {
  GemmProblem problem = read_shape(args, world.roster.ranks());
  problem.tuning = read_tuning(tuning);
  problem.rank = world.roster.rank;
  problem.passive_peers = world.roster.passive_peers;
  problem.hands_over_a = args.gathered_a != nullptr;
  operands_.b.dtype = checked_enum(args.dtype, FERRY_F16, "dtype");
  operands_.b_layout = problem.b_layout = checked_enum(args.b_layout, FERRY_LAYOUT_KN, "b_layout");
  bindings_.phases = problem.tuning.phases;
  bindings_.traced = tuning.trace != 0;
  require_sense(problem);
  if (args.average != 0) {
    if (!problem.sums())
      fail(FERRY_ERROR_INVALID_ARGUMENT, "average is set, but nothing is summed");
    // A power of two adds no rounding error that could carry the sum out of range.
    const auto divisor = static_cast<float>(std::bit_ceil<unsigned>(problem.ranks));
    operands_.scale = 1 / divisor;
    bindings_.factor = divisor / static_cast<float>(problem.ranks);
  }
  if (world.roster.nodes.several()) require_across_nodes(problem);
  read_operands(args, problem);

  const PeerQueues& peer_queues = *world.peer_queues;
  const auto units_for = [&](const GemmProblem& tuned) {
    return peer_queues.gemm_units(may_forward(tuned, peer_queues) || world.roster.nodes.several() ||
                                  bindings_.traced);
  };
  const int units = units_for(problem);
  const Key key{std::move(problem), operands_.b.dtype, units,
                world.chooser.entries().empty() ? 0 : peer_queues.gemm_units(true)};
  bool is_new = false;
  plan_ = world.plans.get(key, key.tag(), world.roster.rank, [&] {
    is_new = true;
    Choice choice;
    Plan plan = world.chooser.plan(
        key.problem, key.dtype, static_cast<int64_t>(world.heap.workspace_bytes()),
        [&](const GemmProblem& tuned) { return peer_queues.hardware(units_for(tuned)); }, choice);
    return CachedPlan{std::move(plan), std::move(choice)};
  });
  bindings_.call = call_of(args, key.problem, key.dtype, *plan_);
  if (is_new) log_new_plan(world, bindings_.call, *plan_, plan_->choice);
}

void GemmCall::enqueue(Stream stream) const {
  guard_outputs(world_, bindings_.results, stream,
                [&] { execute(world_, plan_, bindings_, stream); });
}

ferry_plan_info GemmCall::explain() const {
  thread_local std::string reason;
  ferry_plan_info info = ferry::explain(world_, *plan_, bindings_);
  reason = plan_->choice.reason;
  info.origin = plan_->choice.origin;
  info.reason = reason.c_str();
  return info;
}

void GemmCall::read_operands(const ferry_gemm_args& args, GemmProblem& problem) {
  const int rank = problem.rank;
  const int64_t own_m = problem.m.count(rank), own_n = problem.n.count(rank),
                own_k = problem.k.count(rank);
  const bool scatters = problem.operation == FERRY_GEMM_RS;
  const int64_t b_k = problem.sums() ? own_k : args.k;
  const bool nk = problem.b_layout == FERRY_LAYOUT_NK;
  const Matrix a =
      read_matrix(world_, args.a, scatters ? args.m : own_m, own_k, args.lda, "a", "lda");
  const Matrix b =
      read_matrix(world_, args.b, nk ? own_n : b_k, nk ? b_k : own_n, args.ldb, "b", "ldb");
  const Matrix c =
      read_matrix(world_, args.c, scatters ? own_m : args.m, own_n, args.ldc, "c", "ldc");
  const Matrix bias =
      read_matrix(world_, args.bias, args.bias != nullptr ? 1 : 0, own_n, own_n, "bias", "n");
  const Matrix all = problem.hands_over_a
                         ? read_matrix(world_, args.gathered_a, args.m, args.k, args.ld_gathered,
                                       "gathered_a", "ld_gathered")
                         : Matrix{"gathered_a"};
  for (const Matrix& other : {a, b, bias, all}) require_apart(c, other);
  for (const Matrix& other : {b, bias}) require_apart(all, other);
  const int64_t own_part = problem.m.first(rank) * all.ld + problem.k.first(rank);
  const bool a_in_all =
      all.data != nullptr && static_cast<const uint16_t*>(args.gathered_a) + own_part == args.a;
  if (!a_in_all) {
    require_apart(all, a, ", but not at this rank's part");
  } else if (a.ld != all.ld && a.footprint.rows > 1) {
    require_apart(all, a, ", but lda is not ld_gathered");
  }

  bindings_.results = {c.footprint, all.footprint};
  const ferry_dtype dtype = operands_.b.dtype;
  operands_.input = {a.data, a.ld, dtype};
  operands_.gathered.dtype = dtype;
  operands_.b = {b.data, b.ld, dtype};
  operands_.c = {c.data, c.ld, dtype};
  if (problem.sums() && problem.ranks > 1) {
    bindings_.bias = bias.data;
  } else {
    operands_.bias = bias.data;
  }

  const bool moves_a = problem.gathers_a();
  const std::optional<Location> location = world_.heap.locate(moves_a ? args.a : args.c);
  // Each rank's part of gathered_a lies at another place, where peers would not look for it.
  problem.in_heap = location && (!a_in_all || problem.passive_peers);
  if (problem.passive_peers && !location) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "with passive peers, {} must be in the heap",
         moves_a ? "a" : "c");
  }
  if (!moves_a) {
    bindings_.output = {c.data, c.ld, location, c.name};
    return;
  }
  const std::vector<int32_t>& widths = problem.k.counts;
  problem.lda_differs =
      args.lda == 0 && std::ranges::adjacent_find(widths, std::not_equal_to()) != widths.end();
  problem.in_place = in_place_policy(a, location);
  bindings_.input = {a.data, problem.lda_differs ? 0 : a.ld,
                     problem.in_heap ? location : std::nullopt, a.name};
  bindings_.output = {all.data, all.ld, std::nullopt, all.name};
}

}  // namespace ferry
