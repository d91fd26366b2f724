// ferry-bench-mpi: the host back end's collectives against MPI's, among the processes of mpirun.
// Every rank runs every row, and rank 0 reports.
#include <mpi.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>

#include "bench/harness/collective_data.hpp"
#include "bench/harness/command_line.hpp"
#include "bench/harness/world.hpp"
#include "runtime/plan/names.hpp"

namespace ferry::bench {
namespace {

struct Job {
  int rank = 0, ranks = 0;
  Sampling sampling{.seconds = INFINITY};  // the ranks must take equally many turns
  std::vector<int64_t> bytes{1 << 20, 4 << 20, 16 << 20, 64 << 20};
  std::string settings;
  uint32_t timeout_ms = 10'000;
};

int all_gather(void* /*context*/, const void* mine, void* all, size_t bytes) {
  const auto count = static_cast<int>(bytes);
  return MPI_Allgather(mine, count, MPI_BYTE, all, count, MPI_BYTE, MPI_COMM_WORLD);
}

// If `work` throws on any rank, all throw, so that none is left waiting in MPI.
void together(const std::function<void()>& work) {
  std::exception_ptr error;
  try {
    work();
  } catch (...) {
    error = std::current_exception();
  }
  int failures = error ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (error) std::rethrow_exception(error);
  if (failures != 0) fail_run("another rank failed");
}

using Call = std::function<void(const Slot&)>;

class MpiComparison {
 public:
  MpiComparison(const Job& job, const Collective& collective)
      : job_(job),
        collective_(collective),
        data_(collective),
        world_({.rank = job.rank,
                .ranks = job.ranks,
                .backend = "host",
                .timeout_ms = job.timeout_ms,
                .all_gather = all_gather,
                .device_heap_bytes = 2 * kVersions * heap_for(collective.buffer_bytes()),
                .workspace_bytes = collective.workspace_bytes(),
                .settings = job.settings.c_str()}) {}

  // MPI always has ordinary memory, which is what it is tuned for.
  double measure(benchmark::State& state, bool in_heap) {
    const Slots for_mpi = allocate(false);
    Slots for_ferry{};
    ferry_plan_info plan{};
    together([&] {
      for_ferry = allocate(in_heap);
      plan = explain(world_, args(for_ferry[0]));
    });
    const Call by_ferry = [&](const Slot& slot) {
      const ferry_collective_args call = args(slot);
      check(ferry_collective(world_.get(), &call, nullptr));
      check(ferry_world_check(world_.get()));
    };
    int turn = 0;
    int64_t wrong = 0;
    const auto timings = take_turns<Timings>(job_.sampling, [&](Timings& into) {
      ++turn;
      into["mpi"].add(time([&](const Slot& slot) { call_mpi(slot); }, for_mpi, turn));
      // With more ranks MPI may sum in another order, and so round differently.
      const bool exact = job_.ranks <= 2 || collective_.operation == FERRY_ALL_GATHER;
      if (count_wrong(for_mpi, turn) != 0 && exact) fail_run("MPI's result is wrong");
      into["ferry"].add(time(by_ferry, for_ferry, turn));
      wrong += count_wrong(for_ferry, turn);
    });
    collective_.report(state, timings.at("ferry"), wrong);
    state.counters["over_mpi"] = timings.ratio("ferry", "mpi");
    state.SetLabel(describe(plan));
    return report(state, timings, "ferry");
  }

 private:
  ferry_collective_args args(const Slot& slot) const {
    return collective_.args(slot.input, slot.output, nullptr);
  }

  Slots allocate(bool in_heap) {
    const size_t bytes = collective_.buffer_bytes();
    const auto block = [&] {
      return in_heap ? world_.allocate<char>(bytes) : ordinary_.emplace_back(bytes).data();
    };
    Slots slots{};
    for (Slot& slot : slots) slot = {block(), block()};
    return slots;
  }

  void call_mpi(const Slot& slot) const {
    const auto count = static_cast<int>(collective_.count());
    if (collective_.operation == FERRY_ALL_REDUCE) {
      MPI_Allreduce(slot.input, slot.output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    } else {
      const int own = count / job_.ranks;
      MPI_Allgather(slot.input, own, MPI_FLOAT, slot.output, own, MPI_FLOAT, MPI_COMM_WORLD);
    }
  }

  // Of one call, on the slowest rank.
  double time(const Call& call, const Slots& slots, int turn) const {
    for (int slot = 0; slot < kVersions; ++slot) {
      std::ranges::copy(data_.input((turn + slot) % kVersions, job_.rank), slots[slot].input);
    }
    const int64_t calls = collective_.batch(30);
    double microseconds = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    together([&] {
      microseconds = time_on_host([&] {
        for (int64_t i = 0; i < calls; ++i) call(slots[i % kVersions]);
      });
    });
    MPI_Allreduce(MPI_IN_PLACE, &microseconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return microseconds / static_cast<double>(calls);
  }

  // On all ranks.
  int64_t count_wrong(const Slots& slots, int turn) const {
    int64_t wrong = 0;
    for (int slot = 0; slot < kVersions; ++slot) {
      wrong += data_.count_wrong((turn + slot) % kVersions, job_.rank, slots[slot].output);
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    return wrong;
  }

  const Job& job_;
  Collective collective_;
  CollectiveData data_;
  World world_;
  std::vector<std::vector<char>> ordinary_;
};

void add_rows(const Job& job) {
  const int64_t unit = job.ranks * static_cast<int64_t>(sizeof(float));  // MPI's parts are equal
  for (const auto operation : {FERRY_ALL_GATHER, FERRY_ALL_REDUCE}) {
    for (const bool in_heap : {false, true}) {
      for (const int64_t bytes : job.bytes) {
        const Collective collective{operation, FERRY_F32, job.ranks,
                                    (bytes + unit - 1) / unit * unit};
        add_row(fmt::format("mpi/{}/ranks:{}/{}/bytes:{}{}", kCollectiveNames[operation], job.ranks,
                            in_heap ? "heap" : "ordinary", collective.bytes,
                            settings_suffix(job.settings)),
                [&job, collective, in_heap](benchmark::State& state) {
                  return MpiComparison(job, collective).measure(state, in_heap);
                });
      }
    }
  }
}

class Silence final : public benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& /*runs*/) override {}
};

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string_view version(text.data());
  return std::string(version.substr(0, version.find_first_of(",\n")));
}

int run(int argc, char** argv) {
  Job job;
  CLI::App app("Measures the host back end's collectives against MPI's. Start it with mpirun.",
               "ferry-bench-mpi");
  add_samples(app, job.sampling);
  add_sizes(app, "--bytes", job.bytes, "Sizes of the whole vector of f32 [1M,4M,16M,64M]");
  app.add_option("--settings", job.settings, "World settings, such as queues=2");
  app.add_option("--timeout-ms", job.timeout_ms, "For each of Ferry's waits [10000]");
  std::vector<std::string> rest = parse_own_flags(app, argc, argv);

  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &job.ranks);
  if (job.rank != 0) rest.emplace_back("--benchmark_out=");
  start_benchmark(argv[0], rest);
  benchmark::AddCustomContext("mpi", mpi_version());
  add_rows(job);
  Silence silence;
  const int status = run_rows(job.rank == 0 ? nullptr : &silence);
  MPI_Finalize();
  return status;
}

}  // namespace
}  // namespace ferry::bench

int main(int argc, char** argv) try {
  return ferry::bench::run(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "ferry-bench-mpi: %s\n", error.what());
  return 1;
}
