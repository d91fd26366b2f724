// The events of a traced call, as the trace-event JSON that Perfetto opens.
#pragma once

#include <ferry/ferry.h>

#include <string>
#include <vector>

#include "tools/ferry/job/rank.hpp"

namespace ferry::cli {

// Collective. Rank 0 gets the events of every rank's latest traced call.
std::vector<std::vector<ferry_event>> gather_events(Rank& rank);

// Ranks with the same entry in `clocks` share a clock. Each clock's first event is at time 0.
std::string format_timeline(std::vector<std::vector<ferry_event>> events,
                            const std::vector<int>& clocks);

}  // namespace ferry::cli
