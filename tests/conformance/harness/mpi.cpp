#include "tests/conformance/harness/mpi.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "tests/conformance/harness/scenario.hpp"
#include "tests/conformance/mpi/calls.h"

namespace ferry::conformance {
namespace {

#ifdef FERRY_TEST_MPIRUN
constexpr std::string_view kMpirun = FERRY_TEST_MPIRUN;
#else
constexpr std::string_view kMpirun;
#endif

const ferry_test_mpi* calls = nullptr;

}  // namespace

std::vector<std::string> mpirun_words(int ranks, const std::string& folder,
                                      Environment& environment) {
  if (kMpirun.empty()) return {};
  // These are Open MPI's; another MPI ignores them.
  environment.insert({{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                      {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                      {"OMPI_MCA_pml", "ob1"},
                      {"OMPI_MCA_btl", "tcp,self"},
                      {"OMPI_MCA_btl_tcp_if_include", "lo"},
                      {"OMPI_MCA_oob_tcp_if_include", "lo"},
                      {"OMPI_MCA_osc", "^ucx"},
                      {"OMPI_MCA_plm", "isolated"},
                      {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                      {"OMPI_MCA_hwloc_base_binding_policy", "none"},
                      {"OMPI_MCA_mpi_yield_when_idle", "1"},
                      {"OMPI_MCA_orte_tmpdir_base", folder},
                      {"OMPI_MCA_orte_execute_quiet", "1"}});
  return {std::string(kMpirun), "-n", std::to_string(ranks)};
}

int start_mpi() {
  const auto path =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("libconformance_mpi.so");
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (module == nullptr) give_up(dlerror());
  calls = static_cast<const ferry_test_mpi*>(dlsym(module, "ferry_test_mpi_calls"));
  return calls->initialise(std::getenv(kUnthreadedVariable) == nullptr ? 1 : 0);
}

void end_mpi() {
  if (calls != nullptr) std::exchange(calls, nullptr)->finalise();
}

void fill_from_mpi(ferry_world_options& options) {
  if (calls->fill(&options) == 0) give_up("ferry_mpi_options() failed");
}

bool spans_nodes() { return calls != nullptr; }

}  // namespace ferry::conformance
