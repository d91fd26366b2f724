#include "tests/conformance/harness/launch.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <thread>

#include "tests/conformance/harness/blackboard.hpp"
#include "tests/conformance/harness/mpi.hpp"
#include "tests/scratch_folder.hpp"

namespace ferry::conformance {
namespace {

using namespace std::chrono_literals;

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

class OwnedBlackboard {
 public:
  explicit OwnedBlackboard(int ranks) : descriptor_(checked(memfd_create("test", 0), "memfd")) {
    checked(ftruncate(descriptor_, sizeof(Blackboard)), "ftruncate");
    blackboard_ = &map_blackboard(descriptor_);
    blackboard_->test_pid = getpid();
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&blackboard_->barrier, &shared, ranks);
  }
  OwnedBlackboard(const OwnedBlackboard&) = delete;
  OwnedBlackboard& operator=(const OwnedBlackboard&) = delete;
  ~OwnedBlackboard() {
    munmap(blackboard_, sizeof(Blackboard));
    close(descriptor_);
  }

  int descriptor() const { return descriptor_; }
  const Blackboard* operator->() const { return blackboard_; }

 private:
  int descriptor_;
  Blackboard* blackboard_;
};

// Ends those that still run when it goes out of scope.
class Children {
 public:
  ~Children() { stop(); }

  void add(pid_t pid) { running_.push_back(pid); }

  // The wait status of the first that ends badly, else 0; nothing if the deadline passes.
  std::optional<int> wait(std::chrono::seconds limit) {
    const auto deadline = std::chrono::steady_clock::now() + limit;
    for (size_t i = 0; !running_.empty(); ++i) {
      const auto child = running_.begin() + static_cast<ptrdiff_t>(i % running_.size());
      if (int status = 0; checked(waitpid(*child, &status, WNOHANG), "waitpid") != 0) {
        running_.erase(child);
        if (status != 0) return status;
      } else if (std::chrono::steady_clock::now() > deadline) {
        return std::nullopt;
      } else {
        std::this_thread::sleep_for(2ms);
      }
    }
    return 0;
  }

  void stop() {
    for (const pid_t pid : running_) kill(pid, SIGKILL);
    for (const pid_t pid : running_) waitpid(pid, nullptr, 0);
    running_.clear();
  }

 private:
  std::vector<pid_t> running_;
};

std::chrono::seconds test_deadline() {
  if (const char* seconds = std::getenv("FERRY_TEST_DEADLINE")) {
    return std::chrono::seconds(std::stoi(seconds));
  }
  return scaled(240s, 1700s);
}

std::string describe_end(std::optional<int> status) {
  if (!status) return fmt::format("The ranks did not end within {} s.", test_deadline().count());
  if (WIFSIGNALED(*status)) return fmt::format("A rank died: {}.", strsignal(WTERMSIG(*status)));
  return fmt::format("A rank exited with status {}.", WEXITSTATUS(*status));
}

}  // namespace

Blackboard& map_blackboard(int descriptor) {
  void* address =
      mmap(nullptr, sizeof(Blackboard), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  checked(address == MAP_FAILED ? -1 : 0, "mmap");
  return *static_cast<Blackboard*>(address);
}

int start_program(const std::string& test_name, Environment environment,
                  const std::vector<std::string>& launcher) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const char* equals = std::strchr(*entry, '=');
    // GoogleTest's variables would make the child shard, repeat or write reports.
    if (equals == nullptr || std::string_view(*entry).starts_with("GTEST_")) continue;
    environment.emplace(std::string(*entry, equals - *entry), equals + 1);
  }
  std::vector<std::string> entries;
  for (const auto& [name, value] : environment)
    entries.push_back(fmt::format("{}={}", name, value));
  // The whole command line is kept, since the program may have been started by naming its loader.
  std::vector<std::string> words;
  std::ifstream command_line("/proc/self/cmdline");
  for (std::string word; std::getline(command_line, word, '\0');) words.push_back(word);
  words.push_back("--gtest_filter=" + test_name);
  std::string program = std::filesystem::read_symlink("/proc/self/exe");
  if (!launcher.empty()) {
    words.front() = std::exchange(program, launcher.front());
    words.insert(words.begin(), launcher.begin(), launcher.end());
  }
  const std::vector<char*> arguments = null_terminated(words);
  const std::vector<char*> variables = null_terminated(entries);

  const pid_t pid = checked(fork(), "fork");
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execve(program.c_str(), arguments.data(), variables.data());
    _exit(127);
  }
  return pid;
}

std::string current_test_name() {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  return fmt::format("{}.{}", test.test_suite_name(), test.name());
}

void run_children(const Scenario& scenario, const Team& team) {
  static std::optional<std::string> no_device;
  if (no_device) GTEST_SKIP() << *no_device;

  const OwnedBlackboard blackboard(team.ranks);
  Environment environment = scenario.teams().environment;
  if (team.threads) environment.merge(Environment(team.target.thread_environment));
  // Blocks in a thread's cache count as allocated, and would look like a leak.
  environment.emplace("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
  if (team.target.backend == "host") {
    // Freed memory is kept, since faulting it in again would take half of a large test's time.
    environment.insert({{"MALLOC_ARENA_MAX", "1"},
                        {"MALLOC_MMAP_MAX_", "0"},
                        {"MALLOC_TRIM_THRESHOLD_", "4000000000"}});
  }
  const auto environment_of = scenario.teams().environment_of;
  std::optional<test::ScratchFolder> mpi_folder;  // outlives the children
  Children children;
  if (!team.layout.empty()) {
    const std::vector<std::string> mpirun =
        mpirun_words(team.ranks, mpi_folder.emplace().path(), environment);
    if (mpirun.empty()) GTEST_SKIP() << "the build found no MPI, or no mpirun";
    environment[kChildVariable] = fmt::format("{} {}", blackboard.descriptor(), getpid());
    children.add(start_program(current_test_name(), environment, mpirun));
  }
  for (int rank = 0; team.layout.empty() && rank < (team.threads ? 1 : team.ranks); ++rank) {
    environment[kChildVariable] = fmt::format("{} {}", blackboard.descriptor(), rank);
    Environment own = environment_of != nullptr ? environment_of(rank) : Environment();
    own.insert(environment.begin(), environment.end());
    children.add(start_program(current_test_name(), own));
  }
  const std::optional<int> status = children.wait(test_deadline());
  children.stop();

  std::string report = blackboard->text();
  const int exit_status = status && WIFEXITED(*status) ? WEXITSTATUS(*status) : -1;
  if (exit_status == kSkipStatus && report.empty()) GTEST_SKIP() << blackboard->skip_reason.data();
  if (exit_status == kNoDeviceStatus) {
    report = report.substr(0, report.find('\n'));
    if (environment_of == nullptr) no_device = report;
    GTEST_SKIP() << report;
  }
  if (status != 0) {
    report += describe_end(status);
    for (int rank = 0; rank < team.ranks; ++rank) {
      report += fmt::format("\n  rank {} was at: {}", rank, blackboard->activity[rank].data());
    }
  }
  if (!report.empty()) ADD_FAILURE_AT(scenario.file, scenario.line) << report;
}

}  // namespace ferry::conformance
