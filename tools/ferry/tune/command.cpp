// Each shape gets a world of its own, of the size that it needs. Rank 0 passes the entry that it
// found to this process, which has saved it before the next shape starts.
#include "tools/ferry/options.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "tools/common/elements.hpp"
#include "tools/ferry/io/atomic_file.hpp"
#include "tools/ferry/io/report_parts.hpp"
#include "tools/ferry/io/text.hpp"
#include "tools/ferry/tune/cases.hpp"
#include "tools/ferry/tune/progress_bar.hpp"
#include "tools/ferry/tune/table_file.hpp"
#include "tools/ferry/tune/trials.hpp"

namespace ferry::cli {
namespace {

constexpr double kDefaultSeconds = 120;

struct Tuned {
  TableEntry entry;
  int candidates = 0;
  bool resumed = false;    // the table had it already
  bool discarded = false;  // in favour of the entry that the table had
};

// Collective.
Setup setup_of(Rank& rank) {
  const bool shared = std::ranges::max(rank.all_gather(rank.info().ranks_on_device)) > 1;
  return {rank.info().architecture, rank.ranks(), peers_of(rank.ranks(), rank.passive(), shared)};
}

TableKey key_of(const Setup& setup, const Shape& shape) {
  return {setup,
          shape.gemm,
          shape.dtype,
          shape.b_layout,
          static_cast<int32_t>(shape.n),
          static_cast<int32_t>(shape.k),
          static_cast<int32_t>(shape.m)};
}

double microseconds(double seconds) { return std::max(std::round(seconds * 1e8), 1.0) / 100; }

std::string describe_outcome(const Tuned& outcome) {
  const TableEntry& entry = outcome.entry;
  if (outcome.resumed) {
    return fmt::format("in the table already: {}{}", describe(entry.tuning),
                       entry.cut_short() ? " (--seconds ran out; --again repeats the search)" : "");
  }
  const Measurement measured = entry.measured.value_or(Measurement{});
  const std::string tried =
      fmt::format("{} candidate{}{}{}", outcome.candidates, outcome.candidates == 1 ? "" : "s",
                  entry.cut_short() ? ", until --seconds ran out" : "",
                  outcome.discarded ? ", so the table keeps the entry that it had" : "");
  const std::string before = format_seconds(measured.default_us / 1e6);
  if (measured.tuned_us == measured.default_us) {
    return fmt::format("{} by default, which nothing beat beyond noise ({})", before, tried);
  }
  return fmt::format("{} by default, {} with {} ({})", before,
                     format_seconds(measured.tuned_us / 1e6), describe(entry.tuning), tried);
}

class Tune {
 public:
  explicit Tune(const TuneOptions& options)
      : options_(options),
        launcher_(launcher_to_join(options.shape.ranks, options.launch.threads)),
        path_(table_path(options.table.empty() ? nullptr : options.table.c_str())) {
    if (path_.empty()) path_ = "ferry-tuning.json";
    if (options.passive && launcher_) {
      if (launcher_->ranks > 1) fail_usage("--passive runs one rank; start it without a launcher");
      launcher_.reset();
    }
    cases_ = read_cases(options, launcher_ ? launcher_->ranks : options.shape.ranks);
    if (leads()) {
      before_ = read_table_if_any(path_);
      require_writable(path_);
    }
    for (const Case& each : cases_.chosen) {
      require_memory(each.shape, options.launch, launcher_.has_value(), false, 0);
      require_memory(each.shape, options.launch, launcher_.has_value(), false,
                     job_for(each.shape).workspace_bytes);
    }
  }

  void run() {
    try {
      tune_all();
    } catch (const std::exception& exception) {
      if (options_.json && leads() && exit_status_of(exception) == kExitFailed) {
        print_json({{"ok", false}, {"message", cause_of(exception).second}});
      }
      throw;
    }
    if (leads()) conclude();
  }

 private:
  bool leads() const { return !launcher_ || launcher_->rank == 0; }

  void tune_all() {
    for (size_t index = 0; index < cases_.chosen.size(); ++index) {
      std::optional<Tuned> outcome = settle(index);
      if (!outcome) continue;
      try {
        outcome->discarded = !outcome->resumed && !add_to_table(path_, outcome->entry);
      } catch (const std::exception&) {
        print(index, *outcome);  // so that the finding is not lost
        throw;
      }
      print(index, *outcome);
      finished_.push_back(to_json(index, *outcome));
    }
  }

  Job job_for(const Shape& shape) const {
    Job job{
        .launch = options_.launch, .ranks = shape.ranks, .passive = options_.passive, .table = ""};
    RankTrials::reserve(shape, job);
    return job;
  }

  // Returns what this process's rank, or else rank 0, emitted.
  std::string output_of(const Job& job, const RankMain& main) {
    std::optional<Launcher> launcher = launcher_;
    if (launcher) launcher->rendezvous += fmt::format("-{}", worlds_++);
    const JobResult result = run_job(job, main, launcher);
    if (leads()) clear_progress();
    if (result.failure) throw Error(*result.failure);
    return result.output[launcher ? launcher->rank : 0];
  }

  // For each case of this number of ranks, the index of its entry in the table as it was, or -1.
  // Only a world can tell the rest of a key, and only rank 0 has read the table.
  std::vector<int64_t> find_known(int ranks) {
    Job job{.launch = options_.launch, .ranks = ranks, .passive = options_.passive, .table = ""};
    return Json::parse(output_of(job, [&](Rank& rank, const Emit& emit) {
      const Setup setup = setup_of(rank);
      Json indices = Json::array();
      for (const Case& each : cases_.chosen) {
        const auto found = std::ranges::find(before_, key_of(setup, each.shape), &TableEntry::key);
        const int64_t index = found != before_.end() ? found - before_.begin() : -1;
        indices.push_back(rank.all_gather(index).front());
      }
      emit(indices.dump());
    }));
  }

  // Empty, but where rank 0 is.
  std::optional<Tuned> settle(size_t index) {
    const Shape& shape = cases_.chosen[index].shape;
    if (leads()) draw_progress(share(index, 0), shape.title());
    if (!options_.again && (launcher_ || !before_.empty())) {
      if (!known_.contains(shape.ranks)) known_[shape.ranks] = find_known(shape.ranks);
      if (const int64_t known = known_[shape.ranks][index]; known >= 0) {
        if (!leads()) return std::nullopt;
        clear_progress();
        return Tuned{.entry = before_[known], .resumed = true};
      }
    }
    Problem problem{shape};
    load_operands(problem, 0, options_.passive);
    const std::string found = output_of(
        job_for(shape), [&](Rank& rank, const Emit& emit) { tune(rank, problem, index, emit); });
    if (!leads()) return std::nullopt;
    const Json message = Json::parse(found);
    return Tuned{parse_table(message["table"].get<std::string>()).at(0), message["candidates"]};
  }

  void tune(Rank& rank, const Problem& problem, size_t index, const Emit& emit) const {
    const Shape& shape = problem.shape;
    const auto show = [&](const ferry_tuning& candidate, double done) {
      if (rank.rank() != 0) return;
      draw_progress(share(index, done), fmt::format("M={} N={} K={}: {}", shape.m, shape.n, shape.k,
                                                    describe(read_tuning(candidate))));
    };
    RankTrials trials(rank, problem, options_.seconds.value_or(kDefaultSeconds), show);
    const SearchResult result = search(shape, rank.info().tiles, trials);
    const TableEntry entry{
        key_of(setup_of(rank), shape), read_tuning(result.tuning),
        Measurement{rank.info().device_name, microseconds(result.default_seconds),
                    microseconds(result.tuned_seconds), result.complete}};
    emit(Json{{"table", format_table({&entry, 1})}, {"candidates", result.candidates}}.dump());
  }

  double share(size_t index, double done) const {
    return (static_cast<double>(index) + done) / static_cast<double>(cases_.chosen.size());
  }

  void print(size_t index, const Tuned& outcome) const {
    if (options_.json) return;
    const auto& [name, shape] = cases_.chosen[index];
    const Setup& setup = outcome.entry.key.setup;
    fmt::print("[{}/{}] {}{}{}, {}, {} rank{} on {}{}\n      {}\n", index + 1, cases_.chosen.size(),
               one_line(name), name.empty() ? "" : ": ", shape.title(), dtype_name(shape.dtype),
               shape.ranks, shape.ranks == 1 ? "" : "s", setup.architecture,
               setup.peers == Peers::kShared    ? ", sharing a device"
               : setup.peers == Peers::kPassive ? ", all but one passive"
                                                : "",
               describe_outcome(outcome));
    std::fflush(stdout);
  }

  Json to_json(size_t index, const Tuned& outcome) const {
    Json entry = Json::parse(format_table({&outcome.entry, 1}))["entries"][0];
    entry["name"] = cases_.chosen[index].name;
    entry["resumed"] = outcome.resumed;
    entry["discarded"] = outcome.discarded;
    entry["candidates"] = outcome.candidates;
    return entry;
  }

  void print_json(Json report) const {
    report["table"] = path_;
    report["entries"] = finished_;
    report["passed_over"] = cases_.passed_over;
    fmt::print("{}", format_json(report));
  }

  void conclude() const {
    if (options_.json) return print_json({{"ok", true}});
    if (cases_.passed_over > 0) {
      fmt::print("Cases left out, as they are for another number of ranks: {}\n",
                 cases_.passed_over);
    }
    fmt::print("\nThe table is '{}'. Programs use it if FERRY_TUNING_TABLE names it.\n",
               one_line(path_));
  }

  const TuneOptions& options_;
  std::optional<Launcher> launcher_;
  std::string path_;
  Cases cases_;
  std::vector<TableEntry> before_;
  std::map<int, std::vector<int64_t>> known_;  // by number of ranks
  Json finished_ = Json::array();
  int worlds_ = 0;
};

}  // namespace

int run_tune(const TuneOptions& options) {
  validate(options.launch);
  if (const double seconds = options.seconds.value_or(1); std::isnan(seconds) || seconds <= 0) {
    fail_usage("--seconds is {}; it must be more than 0", seconds);
  }
  Tune(options).run();
  return 0;
}

}  // namespace ferry::cli
