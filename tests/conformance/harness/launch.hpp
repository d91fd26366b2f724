// Runs a scenario's ranks. The test program starts itself again for them, so that they get their
// own environment and the test's process never initialises a GPU library.
#pragma once

#include "tests/conformance/harness/scenario.hpp"

namespace ferry::conformance {

// Tells a child "BLACKBOARD_DESCRIPTOR FIRST_RANK". mpirun passes no descriptor on and numbers
// the ranks itself, so under it the second word is the process that has the descriptor.
inline constexpr const char* kChildVariable = "FERRY_TEST_CHILD";
// Tells a rank's stand-in "TRIAL WORLDS_SO_FAR".
inline constexpr const char* kStandInVariable = "FERRY_TEST_STAND_IN";
inline constexpr int kNoDeviceStatus = 77, kSkipStatus = 78;

Blackboard& map_blackboard(int descriptor);

// Starts this program again for one test, and returns its process. It ends with the calling thread.
int start_program(const std::string& test_name, Environment environment,
                  const std::vector<std::string>& launcher = {});
std::string current_test_name();

// In the test: starts the children, and reports what they found.
void run_children(const Scenario& scenario, const Team& team);

// In a child: runs its ranks, and exits.
[[noreturn]] void run_ranks(const Scenario& scenario, const Team& team);

}  // namespace ferry::conformance
