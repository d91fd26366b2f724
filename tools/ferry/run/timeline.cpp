#include "tools/ferry/run/timeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <tuple>

#include "tools/common/failure.hpp"

namespace ferry::cli {
namespace {

struct Labels {
  std::string category;
  std::string track;
  std::string name;
};

Labels labels_of(const ferry_event& event) {
  if (event.kind == FERRY_EVENT_COPY) {
    return {"copy", fmt::format("queue {}", event.lane),
            fmt::format("copy chunk {}, rank {}", event.chunk, event.peer)};
  }
  if (event.kind == FERRY_EVENT_WAIT) {
    return {"wait", fmt::format("worker {} waits", event.lane),
            fmt::format("wait for chunk {}, rank {}", event.chunk, event.peer)};
  }
  return {"tile", fmt::format("worker {}", event.lane), "tile"};
}

std::string metadata(const char* what, size_t rank, int track, const std::string& name) {
  return fmt::format(R"({{"ph":"M","name":"{}","pid":{},"tid":{},"args":{{"name":"{}"}}}})", what,
                     rank + 1, track, name);
}

// A viewer drops slices that overlap on one track, so a pipelined lane spills onto further ones.
void add_rank(size_t rank, std::vector<ferry_event>& events, int64_t origin,
              std::vector<std::string>& lines) {
  struct Track {
    int id;
    int64_t end_ns;
  };
  std::ranges::sort(events, {}, [](const ferry_event& event) {
    return std::tuple(event.kind != FERRY_EVENT_COPY, event.lane, event.kind, event.begin_ns);
  });
  lines.push_back(metadata("process_name", rank, 0, fmt::format("rank {}", rank)));

  std::map<std::string, std::vector<Track>> lanes;
  // Viewers take a track whose id is its process's for the main thread.
  int next_id = static_cast<int>(rank + 1) * 1'000'000;
  for (const ferry_event& event : events) {
    const Labels labels = labels_of(event);
    std::vector<Track>& tracks = lanes[labels.track];
    auto track = std::ranges::find_if(tracks, [&](Track t) { return t.end_ns <= event.begin_ns; });
    if (track == tracks.end()) {
      track = tracks.insert(track, {next_id++, 0});
      lines.push_back(metadata("thread_name", rank, track->id, labels.track));
    }
    track->end_ns = std::max(event.end_ns, event.begin_ns);
    lines.push_back(fmt::format(
        R"({{"ph":"X","cat":"{}","name":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},)"
        R"("args":{{"peer":{},"chunk":{},"row":{},"column":{}}}}})",
        labels.category, labels.name, rank + 1, track->id, (event.begin_ns - origin) / 1e3,
        (track->end_ns - event.begin_ns) / 1e3, event.peer, event.chunk, event.row, event.column));
  }
}

}  // namespace

std::vector<std::vector<ferry_event>> gather_events(Rank& rank) {
  std::vector<ferry_event> own;
  const auto keep = [](void* context, const ferry_event* event) {
    static_cast<std::vector<ferry_event>*>(context)->push_back(*event);
  };
  check(ferry_trace_read(rank.get(), keep, &own));

  std::vector<std::vector<ferry_event>> all;
  for (const std::string& bytes :
       rank.gather({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(ferry_event)})) {
    std::vector<ferry_event>& events = all.emplace_back(bytes.size() / sizeof(ferry_event));
    if (!bytes.empty()) std::memcpy(events.data(), bytes.data(), bytes.size());
  }
  return all;
}

std::string format_timeline(std::vector<std::vector<ferry_event>> events,
                            const std::vector<int>& clocks) {
  std::map<int, int64_t> origins;
  for (size_t rank = 0; rank < events.size(); ++rank) {
    int64_t& origin = origins.try_emplace(clocks[rank], INT64_MAX).first->second;
    for (const ferry_event& event : events[rank]) origin = std::min(origin, event.begin_ns);
  }
  std::vector<std::string> lines;
  for (size_t rank = 0; rank < events.size(); ++rank) {
    add_rank(rank, events[rank], origins[clocks[rank]], lines);
  }
  return fmt::format("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n",
                     fmt::join(lines, ",\n"));
}

}  // namespace ferry::cli
