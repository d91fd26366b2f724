#include "tools/ferry/tune/progress_bar.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <string>

namespace ferry::cli {
namespace {

// A line that wrapped could not be drawn over.
void draw(std::string_view line) {
  if (isatty(STDERR_FILENO) == 0) return;
  winsize window{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  const std::string text =
      fmt::format("\r{}\033[K", line.substr(0, known ? window.ws_col - 1 : 79));
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace

void draw_progress(double done, std::string_view label) {
  constexpr int kWidth = 20;
  draw(fmt::format("[{:.<{}}] {:3.0f}% {}", std::string(static_cast<size_t>(done * kWidth), '#'),
                   kWidth, 100 * done, label));
}

void clear_progress() { draw(""); }

}  // namespace ferry::cli
