// Searches for the fastest tuning of one shape, one choice at a time.
//
// It decides only from what Trials returns, which is equal on every rank, so all make the same
// calls.
#pragma once

#include <optional>
#include <span>

#include "tools/common/shape.hpp"

namespace ferry::cli {

class Trials {
 public:
  virtual ~Trials() = default;

  // Empty if the call cannot have this tuning.
  virtual std::optional<ferry_plan_info> explain(const ferry_tuning& tuning) = 0;
  // Throws if the result is wrong.
  virtual void check(const ferry_tuning& tuning) = 0;
  // One sample of a call's time.
  virtual double seconds(const ferry_tuning& tuning) = 0;
  // Announces a candidate, and how much of the search is done, from 0 to 1. False ends the search.
  virtual bool proceed(const ferry_tuning& tuning, double done) = 0;
};

struct SearchResult {
  ferry_tuning tuning;  // that of the default, unless another beat it beyond noise
  double default_seconds, tuned_seconds;
  int candidates;  // that were checked and timed
  bool complete;
};

// `tiles` is as in ferry_world_info.
SearchResult search(const Shape& shape, const int32_t* tiles, Trials& trials);

}  // namespace ferry::cli
