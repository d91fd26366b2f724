// The options that `ferry run` and `ferry plan` share.
#pragma once

#include <ferry/ferry.h>

#include <cstdint>
#include <optional>
#include <string>

namespace ferry {

// As typed. An empty string or optional is an option that was not given.
struct ShapeOptions {
  std::string operation;
  std::optional<int64_t> ranks;
  std::optional<int64_t> m;
  std::optional<int64_t> n;
  std::optional<int64_t> k;
  std::string dtype;
  std::string shard;
  std::string mover;
  std::string route;
  std::string b_layout;
  std::string direction;
  std::optional<int64_t> chunk_bytes;
  std::optional<int64_t> k_slices;
  std::optional<int64_t> group_m;
  std::string tile;  // MxN
};

// Within the library's limits, and with the defaults filled in.
struct Shape {
  int ranks = 2;
  int64_t m = 1024;
  int64_t n = 1024;
  int64_t k = 1024;
  ferry_dtype dtype = FERRY_BF16;
  ferry_layout b_layout = FERRY_LAYOUT_NK;
  ferry_tuning tuning = {sizeof(ferry_tuning)};
};

// Throws Failure, naming the option, for a bad value or one that this version does not provide.
Shape resolve_shape(const ShapeOptions& options);

}  // namespace ferry
