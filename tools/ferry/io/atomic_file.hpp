// Output files that appear whole or not at all.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ferry {

// Fails, as bad usage, unless write_file() could write there. It leaves nothing behind.
void require_writable(const std::string& path);

// Replaces the file with the pieces, joined. On any failure an existing file is left as it was.
// A link is followed, permissions are kept, and a device or a pipe is simply written to.
void write_file(const std::string& path, const std::vector<std::string_view>& pieces);

inline void write_file(const std::string& path, std::string_view contents) {
  write_file(path, std::vector{contents});
}

}  // namespace ferry
