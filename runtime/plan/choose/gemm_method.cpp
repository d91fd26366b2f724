#include "runtime/plan/choose/gemm_method.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "base/error.hpp"
#include "runtime/plan/choose/gemm_refusals.hpp"
#include "runtime/plan/cut/tiling.hpp"
#include "runtime/plan/names.hpp"

namespace ferry {
namespace {

// Dense rows that are no multiple of 16 bytes take Ferry's slow kernels. Every rank must come to
// the same answer, so this sees the dimensions, but no pointer or leading dimension. No vendor
// takes such rows of FP8.
bool has_unaligned_rows(const GemmProblem& problem) {
  if (problem.has_thin_b() || problem.is_scaled()) return false;
  const auto is_odd = [&](int64_t length) { return length * problem.a_bytes() % 16 != 0; };
  const bool staged = problem.moves_a() && problem.ranks > 1;  // A, in rows that are aligned
  for (int rank = 0; rank < problem.ranks; ++rank) {
    const Rect b = problem.b_of(rank);
    const bool nk = problem.b_layout == FERRY_LAYOUT_NK;
    if (nk ? is_odd(b.columns) : std::ranges::any_of(problem.widths_of(rank), is_odd)) return true;
    if (!staged && is_odd(b.columns)) return true;
  }
  return false;
}

std::vector<ferry_multiplier> gemms_for(const GemmProblem& problem, const Hardware& hardware) {
  const Tuning& tuning = problem.tuning;
  const GemmChoice& gemms = hardware.gemms;
  const char* own = tuning.gemm == FERRY_MULTIPLIER_FERRY ? "gemm ferry" : for_own_kernels(tuning);
  if (problem.swiglu) own = "SwiGLU";
  const char* no_kernel = problem.is_scaled()
                              ? "Ferry has no FP8 kernel of this kind for a device of this world"
                              : "Ferry has no GEMM kernel for a device of this world";
  if (!gemms.has_kernels && own != nullptr) {
    fail(FERRY_ERROR_UNSUPPORTED, "{}, and {} needs one", no_kernel, own);
  }
  if (problem.swiglu && tuning.gemm == FERRY_MULTIPLIER_VENDOR) {
    fail(FERRY_ERROR_UNSUPPORTED, "gemm is vendor, and the vendor's GEMM has no SwiGLU");
  }
  if (!gemms.has_kernels || tuning.gemm == FERRY_MULTIPLIER_VENDOR) {
    if (gemms.has_vendor()) return {FERRY_MULTIPLIER_VENDOR};
    fail(FERRY_ERROR_UNSUPPORTED, "{}{}the vendor's GEMM is unavailable: {}",
         gemms.has_kernels ? "" : no_kernel, gemms.has_kernels ? "" : ", and ", gemms.no_vendor);
  }
  if (own != nullptr || !gemms.vendor_competes) return {FERRY_MULTIPLIER_FERRY};
  if (has_unaligned_rows(problem)) return {FERRY_MULTIPLIER_VENDOR};
  // Only measuring tells the two apart.
  if (!hardware.rates.measured && !gemms.compares_assumed) return {FERRY_MULTIPLIER_FERRY};
  // Ranks that compute the same C must get the same bits. The vendor's order of summing may follow
  // each rank's pointers and leading dimensions.
  if (problem.ranks > 1 && problem.moves_a() && problem.op().c == FERRY_DIMENSION_NONE) {
    return {FERRY_MULTIPLIER_FERRY};
  }
  return {FERRY_MULTIPLIER_FERRY, FERRY_MULTIPLIER_VENDOR};
}

// Whether the tuning speaks of something that it expects engines to do.
bool steers_engines(const Tuning& tuning) {
  return tuning.issuer != FERRY_ISSUER_AUTO || tuning.direction != FERRY_DIRECTION_AUTO ||
         tuning.route == FERRY_ROUTE_RING || tuning.chunk_bytes != 0 || tuning.k_slices != 0 ||
         tuning.tile_m != 0 || tuning.queues != 0;
}

std::vector<ferry_mover> movers_for(const GemmProblem& problem, const Hardware& hardware) {
  const Tuning& tuning = problem.tuning;
  if (hardware.nodes.several()) return {FERRY_MOVER_ENGINE};
  if (tuning.mover != FERRY_MOVER_AUTO) return {tuning.mover};
  if (tuning.mover_units != 0) return {FERRY_MOVER_CU};
  if (steers_engines(tuning) || problem.ranks == 1 || hardware.rates.on_cpu ||
      !hardware.peer_access) {
    return {FERRY_MOVER_ENGINE};
  }
  if (!problem.op().planner.has_load || problem.moves_scales() ||
      (problem.passive_peers && problem.ld_differs)) {
    return {FERRY_MOVER_ENGINE, FERRY_MOVER_CU};
  }
  return {FERRY_MOVER_ENGINE, FERRY_MOVER_CU, FERRY_MOVER_LOAD};
}

std::vector<ferry_form> forms_for(const GemmProblem& problem) {
  const auto fits_one_stage = problem.op().planner.fits_one_stage;
  if (problem.tuning.form != FERRY_FORM_AUTO || fits_one_stage == nullptr) {
    return {problem.tuning.form};
  }
  if (problem.ranks == 1) return {FERRY_FORM_ONE_STAGE};
  if (!fits_one_stage(problem)) return {FERRY_FORM_TWO_STAGE};
  return {FERRY_FORM_ONE_STAGE, FERRY_FORM_TWO_STAGE};
}

// As many as fill the links, and no more than have a trip's worth of bytes each.
int copiers_for(const GemmMethod& method, const GemmProblem& problem, const Rates& rates,
                int queues) {
  const double each =
      problem.moves_a() ? rates.fetch_bytes_per_second : rates.send_bytes_per_second;
  const double filling = rates.link_for_copiers() * std::min(queues, rates.queues) / each;
  const double busy = moved_bytes(method, problem) / (each * rates.trip_seconds);
  const double wanted = queues * std::ceil(std::min(filling, busy) / queues);
  return static_cast<int>(std::min(wanted, rates.units / 3.0));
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

void choose_ways(const GemmProblem& problem, const Hardware& hardware, Plan& plan) {
  const Tuning& tuning = problem.tuning;
  const bool engine = plan.mover == FERRY_MOVER_ENGINE;
  if (engine) plan.issuer = std::max(tuning.issuer, FERRY_ISSUER_HOST);
  if (!problem.moves_a() || plan.nodes.several()) return;
  const bool pushes = tuning.direction == FERRY_DIRECTION_PUSH || tuning.route == FERRY_ROUTE_RING;
  const bool pulls =
      problem.passive_peers || tuning.direction == FERRY_DIRECTION_PULL || (!engine && !pushes);
  const bool ring_by_default = tuning.route == FERRY_ROUTE_AUTO && hardware.prefer_ring &&
                               problem.gathers_a() && !pulls && plan.issuer == FERRY_ISSUER_HOST;
  if (pulls) plan.direction = FERRY_DIRECTION_PULL;
  if (tuning.route == FERRY_ROUTE_RING || ring_by_default) plan.route = FERRY_ROUTE_RING;
}

void use_copiers(const GemmMethod& method, const GemmProblem& problem, Hardware& hardware,
                 Plan& plan) {
  Rates& rates = hardware.rates;
  const int queues = plan.route == FERRY_ROUTE_RING ? 1
                     : method.side_by_side          ? problem.ranks - 1
                                                    : rates.queues;
  const int asked = problem.tuning.mover_units;
  plan.mover_units = std::clamp(asked != 0 ? asked : copiers_for(method, problem, rates, queues), 1,
                                std::max(hardware.units - 1, 1));
  rates.link_bytes_per_second = rates.link_for_copiers();
  if (!method.side_by_side) return;
  rates.link_bytes_per_second *= static_cast<double>(rates.queues) / queues;
  rates.queues = queues;
}

}  // namespace

std::string describe(const GemmMethod& method) {
  const ferry_direction direction = method.details.direction;
  return fmt::format("{} by {}{}{}{}{}{}{}{}", kMultiplierNames[method.gemm],
                     kMoverNames[method.mover], direction != FERRY_DIRECTION_AUTO ? ", " : "",
                     direction != FERRY_DIRECTION_AUTO ? kDirectionNames[direction] : "",
                     method.details.queues == 1 ? " by one queue" : "",
                     method.side_by_side ? " from all peers at once" : "",
                     method.form != FERRY_FORM_AUTO ? ", " : "",
                     method.form != FERRY_FORM_AUTO ? kFormNames[method.form] : "",
                     method.in_series ? ", in series" : "");
}

std::vector<GemmMethod> methods_for(const GemmProblem& problem, const Hardware& hardware) {
  const Tuning& tuning = problem.tuning;
  const std::vector<ferry_multiplier> gemms = gemms_for(problem, hardware);
  const std::vector<ferry_mover> movers = movers_for(problem, hardware);
  const bool may_spread = tuning.route != FERRY_ROUTE_RING && tuning.queues == 0 &&
                          hardware.rates.queues < problem.ranks - 1 && !hardware.rates.on_cpu;
  const bool may_serialise =
      problem.ranks > 1 && tuning.chunk_bytes == 0 && !hardware.nodes.several();
  std::vector<GemmMethod> methods;
  for (const ferry_form form : forms_for(problem)) {
    for (const ferry_mover mover : movers) {
      for (const ferry_multiplier gemm : gemms) {
        const bool vendor = gemm == FERRY_MULTIPLIER_VENDOR;
        if (vendor && mover == FERRY_MOVER_LOAD) continue;
        methods.push_back({gemm, mover, form});
        if (mover == FERRY_MOVER_ENGINE && vendor && may_serialise) {
          methods.push_back({gemm, mover, form, true});
        } else if (mover == FERRY_MOVER_CU && may_spread) {
          methods.push_back({gemm, mover, form, false, true});
        }
      }
    }
  }
  return methods;
}

double moved_bytes(const GemmMethod& method, const GemmProblem& problem) {
  const int64_t whole = problem.moves_a()
                            ? problem.factor_of(problem.rank).area() * problem.a_bytes()
                            : problem.product_of(problem.rank).area() * problem.c_bytes();
  const bool broadcasts = !problem.moves_a() && problem.op().c == FERRY_DIMENSION_NONE &&
                          method.form != FERRY_FORM_TWO_STAGE;
  return static_cast<double>(whole) * (problem.ranks - 1) / (broadcasts ? 1 : problem.ranks);
}

double transfer_seconds(const GemmMethod& method, const GemmProblem& problem, const Rates& rates) {
  const bool engine = method.mover == FERRY_MOVER_ENGINE;
  const double link = engine ? rates.link_bytes_per_second : rates.link_for_copiers();
  return moved_bytes(method, problem) / (link * rates.queues);
}

double least_seconds(const GemmMethod& method, const GemmProblem& problem, const Rates& rates) {
  constexpr double kWidestTile = 256, kLuck = 0.97;
  const Rect product = problem.product_of(problem.rank);
  const double gemm = kLuck * 2 * static_cast<double>(product.area()) *
                      static_cast<double>(problem.b_of(problem.rank).columns) / rates.gemm_flops;
  const bool engine = method.mover == FERRY_MOVER_ENGINE;
  const double transfer = transfer_seconds(method, problem, rates);
  if (method.in_series || (method.gemm == FERRY_MULTIPLIER_VENDOR && !engine)) {
    return gemm + transfer;
  }
  if (engine) return std::max(gemm, transfer);
  if (method.mover == FERRY_MOVER_LOAD) {
    const double readings = std::ceil(static_cast<double>(product.columns) / kWidestTile);
    return std::max(gemm, transfer * (problem.moves_a() ? readings : 1));
  }
  const double share = 1.0 * copiers_for(method, problem, rates, rates.queues) / rates.units;
  return std::max(gemm + share * transfer, transfer);
}

void adopt_method(const GemmMethod& method, const GemmProblem& problem, Hardware& hardware,
                  Plan& plan) {
  if (problem.tuning.queues != 0) use_queues(problem.tuning.queues, hardware);
  // A GEMM that moves the data itself has no phases, so workgroups stand in for it.
  const bool apart = problem.tuning.phases != FERRY_PHASES_OVERLAPPED;
  plan.gemm = method.gemm;
  plan.mover = method.mover == FERRY_MOVER_LOAD && apart ? FERRY_MOVER_CU : method.mover;
  plan.form = method.form;
  choose_ways(problem, hardware, plan);
  if (plan.mover != FERRY_MOVER_ENGINE && problem.ranks > 1) {
    use_copiers(method, problem, hardware, plan);
  }
}

void choose_kernel(const GemmProblem& problem, const Hardware& hardware, Plan& plan,
                   const std::function<double(const GemmKernel&, int)>& cost) {
  const Tuning& tuning = problem.tuning;
  const bool with_movers = plan.mover == FERRY_MOVER_CU && plan.mover_units > 0;
  const bool beside_movers = with_movers && tuning.phases == FERRY_PHASES_OVERLAPPED;
  const int units = hardware.units - (beside_movers ? plan.mover_units : 0);
  double best = std::numeric_limits<double>::infinity();
  std::string offered;
  for (GemmKernel kernel : hardware.kernels) {
    if (kernel.units > 1 && (with_movers || (kernel.units > units && tuning.tile_m == 0))) continue;
    if (problem.b_layout == FERRY_LAYOUT_KN) kernel.flops *= kernel.kn_share;
    if (tuning.tile_m != 0 && (kernel.tile_m != tuning.tile_m || kernel.tile_n != tuning.tile_n)) {
      offered += fmt::format(" {}x{}", kernel.tile_m, kernel.tile_n);
      continue;
    }
    // Every rank can have a row of tiles that is not full, and a neighbour's rows another.
    const int64_t tile_rows = ceil_div(problem.m.size, kernel.tile_m) + problem.ranks + 1;
    if (tile_rows * ceil_div(problem.widest_product(), kernel.tile_n) > kMaxTiles) continue;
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
    fail(FERRY_ERROR_INVALID_ARGUMENT, "there is no kernel with a {}x{} tile{}{}{}; there are:{}",
         tuning.tile_m, tuning.tile_n, problem.swiglu ? " and SwiGLU" : "",
         problem.is_scaled() ? " for these FP8 operands" : "", with_movers ? " for mover cu" : "",
         offered);
  }
  fail(FERRY_ERROR_INVALID_ARGUMENT, "with m={} and n={}, a rank's C has more than {} tiles",
       problem.m.size, problem.n.size, kMaxTiles);
}

}  // namespace ferry
