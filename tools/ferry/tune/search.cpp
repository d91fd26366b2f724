#include "tools/ferry/tune/search.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include "runtime/plan/problem.hpp"
#include "tools/common/elements.hpp"
#include "tools/common/samples.hpp"

namespace ferry::cli {
namespace {

// Two tunings are timed in pairs, and a pair is won by taking less than this share of the time.
constexpr double kWin = 0.99;

struct PairedTest {
  int pairs, most_losses;
  double hopeless;  // a pair lost by this factor ends it
};
constexpr PairedTest kScreening{6, 1, 1.5};
// The best of many candidates has had luck, so it meets the default anew. One that gains no more
// than kWin asks passes less than once in a hundred times.
constexpr PairedTest kFinal{20, 4, 1e9};

constexpr ferry_tuning kDefault = {sizeof(ferry_tuning)};

constexpr std::array<ferry_tuning, 7> kWays{{
    {.mover = FERRY_MOVER_ENGINE},
    {.direction = FERRY_DIRECTION_PULL, .mover = FERRY_MOVER_ENGINE},
    {.route = FERRY_ROUTE_DIRECT, .mover = FERRY_MOVER_ENGINE},
    {.route = FERRY_ROUTE_RING, .mover = FERRY_MOVER_ENGINE},
    {.mover = FERRY_MOVER_CU},
    {.route = FERRY_ROUTE_RING, .mover = FERRY_MOVER_CU},
    {.mover = FERRY_MOVER_LOAD},
}};

auto outline(const ferry_plan_info& plan) {
  return std::tuple(plan.mover, plan.direction, plan.route, plan.form, plan.chunks, plan.tile_m,
                    plan.tile_n, plan.mover_units, plan.gemm);
}

class Search {
 public:
  Search(const Shape& shape, const int32_t* tiles, Trials& trials)
      : shape_(shape), tiles_(tiles), trials_(trials) {}

  SearchResult run() {
    trials_.check(kDefault);
    plan_ = trials_.explain(kDefault).value_or(plan_);  // it has just run
    // The default has the vendor's GEMM only in a world that loads it, as this one does.
    if (plan_.gemm == FERRY_MULTIPLIER_VENDOR) unchanged_.gemm = plan_.gemm;
    // What outline() cannot tell apart is timed even if it looks like a plan that has been.
    constexpr std::array kStages = {
        std::pair{&Search::ways, true},    std::pair{&Search::forms, true},
        std::pair{&Search::tiles, true},   std::pair{&Search::groups, false},
        std::pair{&Search::chunks, false}, std::pair{&Search::slices, false},
        std::pair{&Search::queues, false}, std::pair{&Search::mover_units, true}};
    for (size_t stage = 0; stage < kStages.size(); ++stage) {
      const auto [vary, shows] = kStages[stage];
      const Candidates candidates = (this->*vary)();
      seen_ = {outline(plan_)};
      for (size_t i = 0; i < candidates.size() && complete_; ++i) {
        const double done = static_cast<double>(stage) + static_cast<double>(i) / candidates.size();
        consider(candidates[i], shows, done / (kStages.size() + 1));
      }
    }
    return conclude(1 - 1.0 / (kStages.size() + 1));
  }

 private:
  using Candidates = std::vector<ferry_tuning>;

  void consider(const ferry_tuning& candidate, bool shows, double done) {
    const std::optional<ferry_plan_info> plan = trials_.explain(candidate);
    if (!plan || (shows && std::ranges::count(seen_, outline(*plan)) > 0)) return;
    seen_.push_back(outline(*plan));
    complete_ = trials_.proceed(candidate, done);
    if (!complete_) return;
    ++candidates_;
    trials_.check(candidate);
    if (!beats(candidate, best_, kScreening)) return;
    best_ = candidate;
    plan_ = *plan;
    improved_ = true;
  }

  SearchResult conclude(double done) {
    trials_.proceed(best_, done);
    if (improved_ && beats(best_, kDefault, kFinal)) {
      trials_.check(best_);
      return {best_, baseline_times_.median(), candidate_times_.median(), candidates_, complete_};
    }
    Samples samples;
    for (int i = 0; i < kScreening.pairs; ++i) samples.add(trials_.seconds(kDefault));
    return {unchanged_, samples.median(), samples.median(), candidates_, complete_};
  }

  bool beats(const ferry_tuning& candidate, const ferry_tuning& baseline, const PairedTest& test) {
    candidate_times_ = baseline_times_ = {};
    for (int pair = 0, losses = 0; pair < test.pairs; ++pair) {
      // They take turns at going first, so that drift favours neither.
      double before = pair % 2 == 0 ? trials_.seconds(baseline) : 0;
      const double after = trials_.seconds(candidate);
      if (pair % 2 == 1) before = trials_.seconds(baseline);
      baseline_times_.add(before);
      candidate_times_.add(after);
      const double share = after / before;
      if (share >= kWin && (++losses > test.most_losses || share > test.hopeless)) return false;
    }
    return true;
  }

  // The best so far with other values of one field. It names its GEMM and its mover, which would
  // otherwise change with that field.
  template <typename Field>
  Candidates varied(Field ferry_tuning::*field, std::vector<Field> values) const {
    values.erase(std::ranges::unique(values).begin(), values.end());
    Candidates candidates;
    for (const Field value : values) {
      if (value <= 0) continue;
      ferry_tuning& candidate = candidates.emplace_back(best_);
      candidate.gemm = plan_.gemm;
      candidate.mover = plan_.mover;
      candidate.*field = value;
    }
    return candidates;
  }

  bool moves() const { return shape_.ranks > 1; }
  bool has_chunks() const { return moves() && plan_.mover != FERRY_MOVER_LOAD; }

  Candidates ways() const {
    Candidates candidates;
    for (const int32_t gemm : {FERRY_MULTIPLIER_FERRY, FERRY_MULTIPLIER_VENDOR}) {
      for (ferry_tuning way : moves() ? std::span(kWays) : std::span(kWays).first(1)) {
        way.size = sizeof way;
        way.gemm = gemm;
        candidates.push_back(way);
      }
    }
    return candidates;
  }

  Candidates forms() const {
    if (!moves() || !shape_.sums() || !shape_.replicated()) return {};
    return varied(&ferry_tuning::form, {FERRY_FORM_ONE_STAGE, FERRY_FORM_TWO_STAGE});
  }

  Candidates tiles() const {
    Candidates candidates;
    for (const int32_t* tile = tiles_; *tile != 0; tile += 2) {
      candidates.push_back(varied(&ferry_tuning::tile_m, {tile[0]}).front());
      candidates.back().tile_n = tile[1];
      candidates.back().gemm = FERRY_MULTIPLIER_FERRY;
    }
    return candidates;
  }

  Candidates groups() const {
    if (plan_.tile_m == 0 || shape_.m <= plan_.tile_m) return {};
    std::vector<int32_t> heights;
    for (int32_t rows = 1; rows <= 32 && rows / 2 * plan_.tile_m < shape_.m; rows *= 2) {
      heights.push_back(rows);
    }
    return varied(&ferry_tuning::group_m, heights);
  }

  Candidates chunks() const {
    constexpr int64_t kLeast = 16 << 10;
    const int64_t moving = shape_.m * (shape_.moves_a() ? shape_.k : shape_.n);
    // What one peer gets, in bytes.
    const int64_t share =
        std::min(ceil_div<int64_t>(moving, shape_.ranks), area(shape_.shared(0))) *
        Elements::width_of(shape_.dtype);
    std::vector<int64_t> sizes;
    for (int parts = 1; has_chunks() && parts <= 16 && share / parts >= kLeast; parts *= 2) {
      sizes.push_back(ceil_div<int64_t>(share, parts));
    }
    return varied(&ferry_tuning::chunk_bytes, sizes);
  }

  Candidates slices() const {
    std::vector<int32_t> counts;
    for (int32_t count = 1; count <= 16 && count * kSliceAlignment < shape_.k; count *= 2) {
      if (has_chunks() && shape_.moves_a()) counts.push_back(count);
    }
    return varied(&ferry_tuning::k_slices, counts);
  }

  Candidates queues() const {
    const int32_t peers = shape_.ranks - 1;
    if (!has_chunks() || peers < 2 || plan_.route == FERRY_ROUTE_RING) return {};
    return varied(&ferry_tuning::queues, {1, 2, std::min(peers, 4), peers});
  }

  Candidates mover_units() const {
    if (plan_.mover != FERRY_MOVER_CU) return {};
    const int32_t units = plan_.mover_units;
    return varied(&ferry_tuning::mover_units, {units / 4, units / 2, 2 * units});
  }

  const Shape& shape_;
  const int32_t* tiles_;
  Trials& trials_;
  ferry_tuning unchanged_ = kDefault;  // it gives the default's plan
  ferry_tuning best_ = kDefault;
  ferry_plan_info plan_{};                      // of the best
  std::vector<decltype(outline(plan_))> seen_;  // in this stage
  Samples candidate_times_, baseline_times_;    // the samples of the latest test
  int candidates_ = 0;
  bool improved_ = false, complete_ = true;
};

}  // namespace

SearchResult search(const Shape& shape, const int32_t* tiles, Trials& trials) {
  return Search(shape, tiles, trials).run();
}

}  // namespace ferry::cli
