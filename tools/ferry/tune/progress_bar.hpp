// A line on standard error that is redrawn in place. Nothing is written unless that is a terminal.
#pragma once

#include <string_view>

namespace ferry::cli {

// `done` is from 0 to 1.
void draw_progress(double done, std::string_view label);
void clear_progress();

}  // namespace ferry::cli
