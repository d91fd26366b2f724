// Values as people read them.
#pragma once

#include <string>
#include <string_view>

namespace ferry::cli {

// Escapes control characters and invalid UTF-8, which names from a file may hold.
std::string one_line(std::string_view text);

std::string format_bytes(double bytes);      // "1.5 MiB"
std::string format_seconds(double seconds);  // "12.3 ms"

}  // namespace ferry::cli
