#include "base/processes.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>
#include <string_view>

#include "base/file.hpp"

namespace ferry {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(pid_t process) { return fmt::format("/proc/{}", process); }

// Empty if it cannot be read, as for another user's process.
std::string read_text(const fs::path& path) { return read_file(path, SIZE_MAX).value_or(""); }

std::vector<std::string> read_strings(const fs::path& path) {
  std::vector<std::string> strings;
  std::istringstream text(read_text(path));
  for (std::string one; std::getline(text, one, '\0');) strings.push_back(one);
  return strings;
}

// Numbered as in proc(5), from 3. The name before them may hold anything.
std::string stat_field(pid_t process, int index) {
  const std::string stat = read_text(folder_of(process) / "stat");
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string field;
  for (int at = 3; at <= index; ++at) fields >> field;
  return field;
}

bool includes(const Variables& environment, const Variables& variables) {
  return std::ranges::all_of(
      variables, [&](const std::string& one) { return std::ranges::count(environment, one) > 0; });
}

}  // namespace

Origin origin_of(const Variables& variables) {
  constexpr int kParentField = 4;
  Origin origin{getppid(), {}};
  while (origin.process > 0 &&
         includes(read_strings(folder_of(origin.process) / "environ"), variables)) {
    origin.wrappers.push_back(origin.process);
    std::istringstream(stat_field(origin.process, kParentField) + " 0") >> origin.process;
  }
  return origin;
}

std::string process_name(pid_t process) {
  const std::string line = read_text(folder_of(process) / "comm");
  return line.substr(0, line.find('\n'));
}

std::string process_start_time(pid_t process) {
  constexpr int kStartTimeField = 22;
  return stat_field(process, kStartTimeField);
}

bool is_stopped(pid_t process) {
  constexpr int kStateField = 3;
  const std::string state = stat_field(process, kStateField);
  return state == "T" || state == "t";
}

bool is_interactive_shell(pid_t process) {
  constexpr std::array<std::string_view, 9> kShells = {"ash", "bash", "csh",  "dash", "fish",
                                                       "ksh", "sh",   "tcsh", "zsh"};
  if (std::ranges::count(kShells, process_name(process)) == 0) return false;
  std::error_code error;
  const std::string input = fs::read_symlink(folder_of(process) / "fd/0", error);
  if (!input.starts_with("/dev/pts/") && !input.starts_with("/dev/tty")) return false;

  // Any other word is a script or a command.
  const std::vector<std::string> words = read_strings(folder_of(process) / "cmdline");
  for (size_t at = 1; at < words.size(); ++at) {
    const bool start_up_file = words[at - 1] == "--rcfile" || words[at - 1] == "--init-file";
    if (!words[at].starts_with('-') && !start_up_file) return false;
  }
  return true;
}

bool any_process_has(const Variables& variables, const std::string& but) {
  std::error_code error;
  for (fs::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
    const Variables environment = read_strings(entry->path() / "environ");
    if (includes(environment, variables) && !includes(environment, {but})) return true;
  }
  return false;
}

}  // namespace ferry
