// What a world remembers of the graph captures that its calls were part of.
#pragma once

#include <atomic>
#include <map>

#include "kernels/common/round.hpp"

namespace ferry {

class Captures {
 public:
  // Where graphs may overtake each other, a captured call's mark counts the equal ones so far.
  void begin_call(const Call& call, bool marked) {
    mark_ = {marked ? ++equal_calls_[call.digest] : 0};
  }
  Mark mark() const { return mark_; }  // of the latest call

  // Any thread may call this one.
  uint32_t number_wait() { return ++waits_; }

 private:
  Mark mark_{};
  std::map<uint32_t, uint32_t> equal_calls_;
  std::atomic<uint32_t> waits_ = 0;
};

}  // namespace ferry
