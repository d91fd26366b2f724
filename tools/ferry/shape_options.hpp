// The options that `ferry run` and `ferry plan` share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tools/ferry/shape.hpp"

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
  std::string gemm;
  std::string mover;
  std::string issuer;
  std::string form;
  std::optional<int64_t> mover_units;
  std::string route;
  std::string b_layout;
  std::string direction;
  std::optional<int64_t> chunk_bytes;
  std::optional<int64_t> k_slices;
  std::optional<int64_t> group_m;
  std::optional<int64_t> queues;
  std::string tile;  // MxN
};

// Throws Failure, naming the option, for a bad value or one that the operation has no use for.
// Which tunings go together is left to the planner.
Shape resolve_shape(const ShapeOptions& options);

}  // namespace ferry
