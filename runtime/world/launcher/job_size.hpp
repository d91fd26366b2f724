// The size of a job, from launchers that keep it out of the environment.
#pragma once

#include <optional>
#include <string>

namespace ferry {

struct JobSize {
  int ranks;
  bool on_one_node;
};

// From the file in which PALS describes an application. Empty if it is no such file.
std::optional<JobSize> read_pals_size(const std::string& path);

// From the PMIx server that started this process. Empty without the server or its library.
std::optional<JobSize> ask_pmix_size();

}  // namespace ferry
