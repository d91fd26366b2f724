#include "runtime/plan/gemm_planner.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "base/error.hpp"
#include "runtime/plan/cut/tiling.hpp"
#include "runtime/plan/gemm_parts.hpp"
#include "runtime/plan/builders/node_transfers.hpp"

namespace ferry {
namespace {

// What to expect of one workgroup. Its reads are held back by the link's latency. Writes are not,
// and more writers than the link needs stall the GEMM's own traffic behind theirs.
constexpr double kFetchedBytesPerSecond = 9e9;
constexpr double kSentBytesPerSecond = 18e9;
constexpr double kLargestMoverShare = 0.25;  // of the compute units, unless the tuning says

// Up to this size of C, one exchange of whole products beats two of their parts.
constexpr int64_t kOneStageBytes = 128 << 10;

int64_t c_bytes(const GemmProblem& problem) {
  return problem.m.size * workspace_pitch(problem.n.size) * kElementBytes;
}

// Keeps the sizes of all ranks' terms within 64 bits.
void require_summable(const GemmProblem& problem) {
  if (!problem.sums() || c_bytes(problem) <= kLargestWorkspace) return;
  fail(FERRY_ERROR_INVALID_ARGUMENT, "with m={} and n={}, C is larger than any workspace",
       problem.m.size, problem.n.size);
}

// Names a part of the tuning that the vendor's GEMM cannot follow, or is null.
const char* for_own_kernels(const Tuning& tuning) {
  if (tuning.mover == FERRY_MOVER_LOAD) return "mover load";
  if (tuning.tile_m != 0) return "a tile";
  if (tuning.group_m != 0) return "group_m";
  return tuning.k_slices != 0 ? "k_slices" : nullptr;
}

void refuse_senseless(const GemmProblem& problem) {
  const Tuning& tuning = problem.tuning;
  const auto refuse = [&](bool senseless, const char* what, const char* reason) {
    if (!senseless) return;
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} cannot have {}: {}", name_of(problem.operation), what,
         reason);
  };
  const bool ring = tuning.route == FERRY_ROUTE_RING;
  const bool push = tuning.direction == FERRY_DIRECTION_PUSH;
  const bool pull = tuning.direction == FERRY_DIRECTION_PULL;
  const bool load = tuning.mover == FERRY_MOVER_LOAD;
  const bool cu = tuning.mover == FERRY_MOVER_CU ||
                  (tuning.mover == FERRY_MOVER_AUTO && tuning.mover_units != 0);
  refuse(tuning.issuer != FERRY_ISSUER_AUTO && (cu || load),
         cu ? "an issuer with mover cu" : "an issuer with mover load",
         "only engines are given commands");
  refuse(tuning.mover_units != 0 &&
             (tuning.mover == FERRY_MOVER_ENGINE || tuning.issuer != FERRY_ISSUER_AUTO),
         "mover_units with engines", "no workgroup copies");
  refuse(tuning.queues != 0 && tuning.issuer == FERRY_ISSUER_KERNEL, "queues with issuer kernel",
         "each peer has its kernel queue");
  refuse(tuning.form != FERRY_FORM_AUTO && problem.operation != FERRY_GEMM_AR, "a form",
         "it is no all-reduce");
  refuse(tuning.form == FERRY_FORM_WRITE || tuning.form == FERRY_FORM_ENGINE,
         tuning.form == FERRY_FORM_WRITE ? "form write" : "form engine",
         "choose one-stage or two-stage, and a mover");
  if (const char* other = for_own_kernels(tuning); tuning.gemm == FERRY_MULTIPLIER_VENDOR) {
    refuse(other != nullptr, other, "that is for Ferry's own kernels, and gemm is vendor");
  }
  if (!problem.gathers_a()) {
    refuse(ring, "route ring", "each tile goes straight to the ranks that need it");
    refuse(pull, "direction pull", "only the GEMM's own rank knows when a tile is finished");
    refuse(problem.hands_over_a, "gathered_a", "it gathers no A");
    refuse(tuning.k_slices != 0, "k_slices", "it sends C, which has no K");
    refuse(problem.passive_peers && problem.sums(), "passive peers",
           "they compute no product to sum");
    return;
  }
  refuse(ring && load, "route ring with mover load", "the GEMM reads each shard at its owner");
  refuse(ring && tuning.issuer == FERRY_ISSUER_KERNEL, "route ring with issuer kernel",
         "a kernel queue cannot wait for the chunk that it would forward");
  refuse(ring && pull, "route ring with direction pull", "a ring is pushed");
  refuse(ring && problem.passive_peers, "route ring with passive peers", "they forward nothing");
  refuse(push && problem.passive_peers, "direction push",
         "passive peers do not push; use direction pull");
  refuse(load && problem.passive_peers && problem.lda_differs,
         "mover load with passive peers and no lda",
         "the GEMM reads every shard with one leading dimension");
  refuse(push && load, "direction push with mover load", "the GEMM reads its peers");
  refuse(push && cu && !ring, "direction push with mover cu",
         "its workgroups fetch, except on route ring");
}

// The rule of `auto` where both GEMMs are at hand. Every rank must come to the same answer, so it
// sees the dimensions, but no pointer or leading dimension. Dense rows that are no multiple of 16
// bytes take Ferry's slow kernels.
bool vendor_is_faster(const GemmProblem& problem) {
  if (problem.has_thin_b()) return false;
  const bool nk = problem.b_layout == FERRY_LAYOUT_NK;
  const Dimension& row_of_b = nk ? problem.k : problem.n;
  const auto is_ragged = [](int32_t length) { return length % 8 != 0; };
  if (row_of_b.counts.empty() || (nk && !problem.sums())) return is_ragged(row_of_b.size);
  return std::ranges::any_of(row_of_b.counts, is_ragged);
}

ferry_multiplier choose_gemm(const GemmProblem& problem, const GemmChoice& gemms) {
  const Tuning& tuning = problem.tuning;
  const char* own = tuning.gemm == FERRY_MULTIPLIER_FERRY ? "gemm ferry" : for_own_kernels(tuning);
  constexpr const char* kNoKernel = "Ferry has no GEMM kernel for a device of this world";
  if (!gemms.has_kernels && own != nullptr) {
    fail(FERRY_ERROR_UNSUPPORTED, "{}, and {} needs one", kNoKernel, own);
  }
  if (!gemms.has_kernels || tuning.gemm == FERRY_MULTIPLIER_VENDOR) {
    if (gemms.has_vendor()) return FERRY_MULTIPLIER_VENDOR;
    fail(FERRY_ERROR_UNSUPPORTED, "{}{}the vendor's GEMM is unavailable: {}",
         gemms.has_kernels ? "" : kNoKernel, gemms.has_kernels ? "" : ", and ", gemms.no_vendor);
  }
  return own == nullptr && gemms.vendor_competes && vendor_is_faster(problem)
             ? FERRY_MULTIPLIER_VENDOR
             : FERRY_MULTIPLIER_FERRY;
}

ferry_form choose_form(const GemmProblem& problem) {
  if (problem.operation != FERRY_GEMM_AR || problem.tuning.form != FERRY_FORM_AUTO)
    return problem.tuning.form;
  return problem.ranks <= 2 || c_bytes(problem) <= kOneStageBytes ? FERRY_FORM_ONE_STAGE
                                                                  : FERRY_FORM_TWO_STAGE;
}

int32_t widest_n(const GemmProblem& problem) {
  return problem.n.counts.empty() ? problem.n.size : std::ranges::max(problem.n.counts);
}

// Whether workgroups that fetch all shards side by side beat an engine.
bool fetching_is_quicker(const GemmProblem& problem, const Rates& rates) {
  const int32_t k = problem.k.size;
  const double gemm = 2.0 * problem.m.size * widest_n(problem) * k / rates.gemm_flops;
  // The units that fetch must cost the GEMM less than an engine's start and its copies would.
  const double wanted = rates.queues * rates.link_bytes_per_second / kFetchedBytesPerSecond;
  const double share = std::min(wanted / rates.units, kLargestMoverShare);
  const double saved = rates.chunk_seconds * (2 + ceil_div(problem.ranks - 1, rates.queues));
  if (gemm * share / (1 - share) > saved) return false;

  // One wave of tiles can follow all shards along K, in slices that would cost one queue too much.
  const bool follows = problem.operation == FERRY_AG_GEMM && rates.queues == 1 &&
                       share < kLargestMoverShare && gemm <= rates.tile_seconds_per_k * k;
  // A lone copy gains less from an engine: the handshake's way to it costs as much as a chunk.
  const int64_t bytes = kElementBytes * problem.m.size * k / std::max(problem.ranks, 3);
  return bytes < (follows ? 3 : 1) * rates.small_bytes;
}

bool is_small(const GemmProblem& problem, const Rates& rates, ferry_form form) {
  if (problem.gathers_a()) return fetching_is_quicker(problem, rates);
  return c_bytes(problem) / (form == FERRY_FORM_ONE_STAGE ? 1 : problem.ranks) < rates.small_bytes;
}

// Small copies take a link's latency each, so workgroups make them side by side.
void spread_small_copies(Rates& rates, int ranks) {
  rates.link_bytes_per_second *= static_cast<double>(rates.queues) / (ranks - 1);
  rates.queues = ranks - 1;
}

// Queues beyond those that the links call for share them.
void use_queues(int queues, Hardware& hardware) {
  Rates& rates = hardware.rates;
  if (const int most = std::max(hardware.most_queues, rates.queues); queues > most) {
    fail(FERRY_ERROR_INVALID_ARGUMENT,
         "queues is {}, but the world has {}; its setting queues allows up to one for each peer",
         queues, most);
  }
  rates.link_bytes_per_second *= std::min(static_cast<double>(rates.queues) / queues, 1.0);
  rates.queues = queues;
}

ferry_mover choose_mover(const GemmProblem& problem, const Rates& rates, ferry_form form) {
  const Tuning& tuning = problem.tuning;
  if (tuning.mover == FERRY_MOVER_AUTO && tuning.mover_units != 0) return FERRY_MOVER_CU;
  // A GEMM that moves the data itself has no phases, so workgroups stand in for it.
  const bool apart = tuning.phases != FERRY_PHASES_OVERLAPPED;
  if (tuning.mover != FERRY_MOVER_AUTO) {
    return tuning.mover == FERRY_MOVER_LOAD && apart ? FERRY_MOVER_CU : tuning.mover;
  }
  const bool steered = tuning.issuer != FERRY_ISSUER_AUTO ||
                       tuning.direction != FERRY_DIRECTION_AUTO ||
                       tuning.route == FERRY_ROUTE_RING || tuning.chunk_bytes != 0 ||
                       tuning.k_slices != 0 || tuning.tile_m != 0 || tuning.queues != 0;
  if (steered || problem.ranks == 1 || !is_small(problem, rates, form)) return FERRY_MOVER_ENGINE;
  // Stores cross the link once, but loads again for each column of tiles.
  const bool broadcasts = problem.operation == FERRY_GEMM_AG || form == FERRY_FORM_ONE_STAGE;
  return broadcasts && !apart ? FERRY_MOVER_LOAD : FERRY_MOVER_CU;
}

void choose_ways(const GemmProblem& problem, const Hardware& hardware, Plan& plan) {
  const Tuning& tuning = problem.tuning;
  plan.form = choose_form(problem);
  plan.mover = choose_mover(problem, hardware.rates, plan.form);
  if (plan.by_vendor() && plan.mover == FERRY_MOVER_LOAD) plan.mover = FERRY_MOVER_CU;
  const bool engine = plan.mover == FERRY_MOVER_ENGINE;
  if (engine) plan.issuer = std::max(tuning.issuer, FERRY_ISSUER_HOST);

  if (problem.gathers_a()) {
    const bool pulls = problem.passive_peers || tuning.direction == FERRY_DIRECTION_PULL ||
                       (!engine && tuning.route != FERRY_ROUTE_RING);
    const bool ring_by_default = tuning.route == FERRY_ROUTE_AUTO && hardware.prefer_ring &&
                                 !pulls && plan.issuer == FERRY_ISSUER_HOST;
    if (pulls) plan.direction = FERRY_DIRECTION_PULL;
    if (tuning.route == FERRY_ROUTE_RING || ring_by_default) plan.route = FERRY_ROUTE_RING;
  }
}

void choose_mover_units(const GemmProblem& problem, const Hardware& hardware, Plan& plan) {
  const Tuning& tuning = problem.tuning;
  const double each =
      plan.direction == FERRY_DIRECTION_PULL ? kFetchedBytesPerSecond : kSentBytesPerSecond;
  const int lanes = plan.route == FERRY_ROUTE_RING ? 1 : hardware.rates.queues;
  const double for_each_lane = std::ceil(hardware.rates.link_bytes_per_second / each);
  const auto wanted =
      static_cast<int>(std::min(lanes * for_each_lane, hardware.units * kLargestMoverShare));
  plan.mover_units = std::clamp(tuning.mover_units != 0 ? tuning.mover_units : wanted, 1,
                                std::max(hardware.units - 1, 1));
}

}  // namespace

void choose_kernel(const GemmProblem& problem, const Hardware& hardware, Plan& plan,
                   const std::function<double(const GemmKernel&, int)>& cost) {
  const Tuning& tuning = problem.tuning;
  const bool with_movers = plan.mover == FERRY_MOVER_CU && plan.mover_units > 0;
  const bool beside_movers = with_movers && tuning.phases == FERRY_PHASES_OVERLAPPED;
  const int units = hardware.units - (beside_movers ? plan.mover_units : 0);
  double best = std::numeric_limits<double>::infinity();
  std::string offered;
  for (GemmKernel kernel : hardware.kernels) {
    if (with_movers && kernel.units > 1) continue;
    if (problem.b_layout == FERRY_LAYOUT_KN) kernel.flops *= kernel.kn_share;
    if (tuning.tile_m != 0 && (kernel.tile_m != tuning.tile_m || kernel.tile_n != tuning.tile_n)) {
      offered += fmt::format(" {}x{}", kernel.tile_m, kernel.tile_n);
      continue;
    }
    // Every rank can have a row of tiles that is not full, and a neighbour's rows another.
    const int64_t tile_rows = ceil_div(problem.m.size, kernel.tile_m) + problem.ranks + 1;
    if (tile_rows * ceil_div(widest_n(problem), kernel.tile_n) > kMaxTiles) continue;
    if (const double seconds = cost(kernel, workers_on(kernel, units)); seconds < best) {
      best = seconds;
      plan.kernel = kernel;
      plan.workers = workers_on(kernel, units);
    }
  }
  if (plan.kernel.tile_m != 0) return;
  const auto is_asked = [&](const GemmKernel& kernel) {
    return kernel.tile_m == tuning.tile_m && kernel.tile_n == tuning.tile_n &&
           (!with_movers || kernel.units == 1);
  };
  if (tuning.tile_m != 0 && std::ranges::none_of(hardware.kernels, is_asked)) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "there is no kernel with a {}x{} tile{}; there are:{}",
         tuning.tile_m, tuning.tile_n, with_movers ? " for mover cu" : "", offered);
  }
  fail(FERRY_ERROR_INVALID_ARGUMENT, "with m={} and n={}, a rank's C has more than {} tiles",
       problem.m.size, problem.n.size, kMaxTiles);
}

void require_sense(const GemmProblem& problem) {
  if (problem.k.size == 0) fail(FERRY_ERROR_INVALID_ARGUMENT, "k is 0; it must be at least 1");
  refuse_senseless(problem);
  require_summable(problem);
}

void require_across_nodes(const GemmProblem& problem) {
  require_across_nodes(name_of(problem.operation), problem.operation == FERRY_AG_GEMM,
                       problem.tuning);
}

Plan plan_gemm(const GemmProblem& problem, Hardware hardware) {
  require_sense(problem);
  if (problem.tuning.queues != 0) use_queues(problem.tuning.queues, hardware);
  Plan plan;
  plan.nodes = hardware.nodes;
  plan.gemm = choose_gemm(problem, hardware.gemms);
  if (plan.nodes.several()) {
    require_across_nodes(problem);
    plan.issuer = FERRY_ISSUER_HOST;
  } else {
    choose_ways(problem, hardware, plan);
  }
  if (plan.mover != FERRY_MOVER_ENGINE && problem.ranks > 1) {
    if (plan.route != FERRY_ROUTE_RING && problem.tuning.queues == 0 &&
        is_small(problem, hardware.rates, plan.form)) {
      spread_small_copies(hardware.rates, problem.ranks);
    }
    choose_mover_units(problem, hardware, plan);
  }
  plan.areas.resize(problem.ranks);
  plan.ranks.resize(problem.ranks);
  for (int rank = 0; rank < problem.ranks; ++rank) {
    plan.ranks[rank].passive = problem.passive_peers && rank != problem.rank;
  }
  (problem.gathers_a() ? plan_ag_gemm : plan_gemm_send)(problem, hardware, plan);
  // Beside mover load, workgroups copy only what the GEMM cannot reach.
  const auto copies = [](const RankPlan& part) { return !part.queues.empty(); };
  if (std::ranges::none_of(plan.ranks, copies)) plan.mover_units = 0;
  name_senders(plan);
  return plan;
}

int64_t gemm_workspace(const GemmProblem& problem) {
  if (problem.gathers_a()) return problem.m.size * workspace_pitch(problem.k.size) * kElementBytes;
  const int64_t whole = c_bytes(problem);
  if (!problem.sums()) return whole;
  require_summable(problem);
  // The rank's own product, and its rows of each peer's.
  const int64_t rows = problem.m.counts.empty() ? ceil_div(problem.m.size, problem.ranks)
                                                : std::ranges::max(problem.m.counts);
  const int64_t scattered =
      whole + (problem.ranks - 1) * rows * workspace_pitch(problem.n.size) * kElementBytes;
  if (problem.operation == FERRY_GEMM_RS) return scattered;
  const bool one_stage = problem.tuning.form == FERRY_FORM_ONE_STAGE;
  return std::max(scattered + whole,
                  problem.ranks * (one_stage ? whole : std::min(whole, kOneStageBytes)));
}

}  // namespace ferry
