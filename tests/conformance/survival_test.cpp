// A rank is killed or stopped, or its engines break, at a seeded point of each operation. The
// others return in time and name it, no result that passed for good is wrong, and nothing is left
// behind. FERRY_TEST_LENGTH is the number of faults.
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "tests/conformance/harness/jobs.hpp"
#include "tests/conformance/harness/strikes.hpp"
#include "tests/conformance/harness/usage.hpp"

namespace ferry::conformance {
namespace {

std::chrono::milliseconds short_timeout() { return scaled(400ms, 10'000ms); }

// A GPU's vendor library is slow to load, and each trial starts a process.
std::vector<Jobs> operations_for(const Rank& rank) { return every_job(rank.is_on_host()); }
Config config_for(const Rank& rank, const std::string& setting = "") {
  return {.settings = (rank.is_on_host() ? "vendor_gemm=1," : "") + setting, .kernel_queues = true};
}

void shorten_timeout(World& world) {
  world.expect_a_fault();
  require(ferry_world_set_timeout(world.get(), short_timeout().count()));
}

void destroy_in_time(std::optional<World>& world) {
  const auto start = Clock::now();
  world.reset();
  expect_in_time(start, short_timeout() + grace());
}

// ---- A rank's process is struck ----

class Strike {
 public:
  Strike(Rank& rank, int trial, bool kills)
      : rank_(rank),
        trial_(trial),
        dice_(rank, trial),
        victim_(dice_.below(rank.count())),
        signal_(kills ? dice_.pick(std::array{SIGKILL, SIGKILL, SIGINT}) : SIGSTOP),
        resumes_(signal_ == SIGSTOP && dice_.one_in(2)),
        point_(dice_.below(1000) / 1000.0) {}

  void run() {
    const bool is_victim = rank_.index() == victim_;
    if (is_victim && !rank_.stand_in_trial()) return supervise();
    const std::vector<Jobs> operations = operations_for(rank_);
    const size_t turn = trial_ % (operations.size() + 1);
    if (turn == operations.size()) {
      during_set_up(is_victim);
    } else {
      during_calls(random_job(dice_.pick(operations[turn]), rank_.count(), dice_), is_victim);
    }
    if (!is_victim) rank_.meet();
  }

 private:
  void supervise() {
    const pid_t pid = rank_.start_stand_in(trial_);
    int status = 0;
    waitpid(pid, &status, WUNTRACED);
    const bool stopped = WIFSTOPPED(status);
    const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == signal_;
    if (!stopped && !killed) {
      give_up(fmt::format("the stand-in of trial {} ended with status {:#x}", trial_, status));
    }
    rank_.meet();  // the others have destroyed their worlds
    if (!stopped) return;
    kill(pid, resumes_ ? SIGCONT : SIGKILL);
    waitpid(pid, &status, 0);
    EXPECT_TRUE(!resumes_ || status == 0) << "the stand-in resumed, and ended with " << status;
  }

  void arm(Clock::duration usual) const {
    std::signal(SIGINT, SIG_DFL);  // a shell ignores it in a background job
    strike_self(signal_, std::chrono::duration_cast<Clock::duration>(usual * point_));
  }

  void during_calls(const Job& job, bool is_victim) {
    std::optional<World> world(std::in_place, rank_, config_for(rank_));
    std::optional<Call> call(std::in_place, *world, job);
    const Graph eager = [&] { static_cast<void>(call->call()); };
    const Graph enqueue = dice_.one_in(2) ? world->capture(eager) : eager;
    const auto attempt = [&] {
      enqueue();
      return ferry_synchronize(world->get(), world->stream());
    };
    int seed = 0;
    Clock::duration usual{};
    for (const int good = 2 + dice_.below(2); seed < good; call->verify(seed++)) {
      call->load(seed);
      rank_.meet();
      const auto start = Clock::now();
      require(attempt());
      usual = Clock::now() - start;
    }

    world->expect_a_fault();
    const bool stops = signal_ == SIGSTOP;  // else the default timeout stays
    if (!is_victim && stops) shorten_timeout(*world);
    call->load(seed);
    rank_.meet();
    if (is_victim) arm(usual);
    auto start = Clock::now();
    for (; attempt() == FERRY_OK; start = Clock::now()) {
      // While a rank is stopped, the others' failed call may overwrite its heap on a GPU.
      if (!is_victim || rank_.is_on_host()) call->verify(seed);
      call->load(++seed);
    }
    if (!is_victim) expect_in_time(start, grace() + (stops ? short_timeout() : 0ms));
    expect_error(ferry_world_check(world->get()), FERRY_ERROR_TIMEOUT,
                 is_victim ? ""
                           : fmt::format("the process of rank {} {}", victim_,
                                         stops ? "is stopped" : "has ended"));
    call.reset();
    destroy_in_time(world);
  }

  // Creation, and the allocations that follow it.
  void during_set_up(bool is_victim) {
    const bool on_host = rank_.is_on_host();
    const std::chrono::milliseconds timeout = short_timeout() * (on_host ? 1 : 5);
    Options options(rank_, config_for(rank_));
    options.timeout_ms = timeout.count();
    rank_.note("a strike during set-up");
    rank_.meet();
    if (is_victim) arm(on_host ? 5ms : 200ms);
    const auto start = Clock::now();
    ferry_world* world = nullptr;
    ferry_status status = ferry_world_create(&options, &world);
    for (void* block = nullptr; status == FERRY_OK;) {
      status = ferry_alloc(world, FERRY_MEMORY_DEVICE, kKiB, &block);
      if (status == FERRY_OK) require(ferry_free(world, block));
    }
    if (!is_victim) {
      expect_error(
          status, status == FERRY_ERROR_TIMEOUT ? status : FERRY_ERROR_ABORTED,
          fmt::format("rank {} {}", victim_, status == FERRY_ERROR_TIMEOUT ? "did not" : "left"));
      expect_in_time(start, timeout + grace() + (on_host ? 0s : 1s));
    }
    ferry_world_destroy(world);
  }

  Rank& rank_;
  int trial_;
  Dice dice_;
  int victim_, signal_;
  bool resumes_;
  double point_;  // within a call, from 0 to 1
};

// Each trial's world is the new one that must work after the trial before.
void strike_ranks(Rank& rank, bool kills) {
  if (const std::optional<int> trial = rank.stand_in_trial())
    return Strike(rank, *trial, kills).run();
  const Usage usage(rank);
  const int trials = test_length(scaled(static_cast<int>(operations_for(rank).size()) + 1, 2));
  for (int trial = 0; trial < trials; ++trial) {
    SCOPED_TRACE(fmt::format("trial {}", trial));
    Strike(rank, trial, kills).run();
    rank.meet();
  }
  usage.expect_flat();
}

FERRY_SCENARIO(Survival, RankIsKilled, .processes = {3}, .small_processes = {2}) {
  strike_ranks(rank, true);
}
FERRY_SCENARIO(Survival, RankIsStopped, .processes = {3}, .small_processes = {2}) {
  strike_ranks(rank, false);
}

// ---- A rank's engines break ----

// A plan whose ranks only join their own queues, or whose kernels feed them, has no signal that the
// host could lose. The trial is then made again with a stall.
void break_engines(Rank& rank, int trial, std::string_view loss = "lose") {
  Dice dice(rank, trial);
  const std::vector<Jobs> operations = operations_for(rank);
  Jobs kinds = operations[trial % operations.size()];
  std::erase_if(kinds, std::not_fn(uses_engines));
  const Job job = random_job(dice.pick(kinds), rank.count(), dice, true);
  const int victim = dice.below(rank.count());
  const std::string_view how =
      dice.pick(std::array<std::string_view, 5>{"stall", loss, loss, loss, "fail"});
  const std::string setting = fmt::format("{}_after={}", how, dice.below(8));
  SCOPED_TRACE(fmt::format("trial {}: {} at rank {}", trial, setting, victim));

  std::optional<World> world(std::in_place, rank,
                             config_for(rank, rank.index() == victim ? setting : ""));
  std::optional<Call> call(std::in_place, *world, job);
  shorten_timeout(*world);
  auto start = Clock::now();
  // Nothing holds a rank back that has all it needs, so it may be the first to give up.
  ferry_status status = FERRY_OK;
  rank.meet();
  for (int seed = 0; seed < 20 && status == FERRY_OK; ++seed) {
    call->load(seed);
    start = Clock::now();
    status = call->call();
    if (status == FERRY_OK) call->verify(seed);
  }
  if (status == FERRY_OK && how == "lose") return break_engines(rank, trial, "stall");
  expect_in_time(start, short_timeout() + grace());
  const std::string message = ferry_last_error();
  expect_error(status, how == "fail" ? FERRY_ERROR_SYSTEM : FERRY_ERROR_TIMEOUT,
               fmt::format("rank {}", victim));
  const auto says = [&](const char* words) { return message.find(words) != std::string::npos; };
  EXPECT_TRUE(std::ranges::any_of(
      std::array{"for chunk ", "for arrival ", "to finish", "its queue", "halted"}, says))
      << message;
  call.reset();
  destroy_in_time(world);
}

FERRY_SCENARIO(Survival, EngineStallsFailsOrLosesASignal, .threads = {4}, .small_threads = {2}) {
  if (!rank.is_on_host()) skip("only the host's engines break on request");
  const Usage usage(rank);
  const int trials = test_length(scaled(static_cast<int>(operations_for(rank).size()), 2));
  for (int trial = 0; trial < trials; ++trial) break_engines(rank, trial);
  usage.expect_flat();
}

// ---- Ctrl-C, in a program that handles it ----

std::atomic<ferry_world*> world_to_abort = nullptr;
std::atomic<int> interruptions = 0;

void handle_interrupts() {
  struct sigaction action {};  // without SA_RESTART, as Python has it
  action.sa_handler = [](int) {
    ++interruptions;
    if (ferry_world* const world = world_to_abort) ferry_world_abort(world);
  };
  sigaction(SIGINT, &action, nullptr);
}

FERRY_SCENARIO(Survival, HandledSignalsChangeNothing, .processes = {2}, .small_processes = {2}) {
  // HIP compiles its own kernels for a GPU's first stream, and SIGINT makes that compiler fail.
  rank.device().create_stream();
  handle_interrupts();
  const std::jthread pest([target = pthread_self()](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(scaled(200us, 20'000us))) {
      pthread_kill(target, SIGINT);
    }
  });
  World world(rank, config_for(rank));
  check_series(world, mixed_problems(rank.count()), scaled(40, 4));
  EXPECT_GT(interruptions, 0);
}

// Rank 1 never calls, so rank 0 would wait for the whole of its long timeout.
FERRY_SCENARIO(Survival, AHandlerAborts, .processes = {2}, .small_processes = {2}) {
  handle_interrupts();
  const Usage usage(rank);
  {
    World world(rank);
    const Gemm gemm(world, {24, 24, 64});
    gemm.run(1);
    world_to_abort = world.get();
    world.attempt([&] {
      if (rank.index() != 0) return FERRY_OK;
      strike_self(SIGINT, 50ms);
      return gemm.call(world.stream());
    });
    world_to_abort = nullptr;
    expect_error(ferry_world_check(world.get()), FERRY_ERROR_ABORTED, "rank 0 aborted");
  }
  usage.expect_flat();
}

}  // namespace
}  // namespace ferry::conformance
