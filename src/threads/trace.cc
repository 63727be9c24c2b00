#include "threads/trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "base/os/thread.h"
#include "base/text.h"

namespace smalti::threads {

int Trace::add_name(std::string name) {
  const std::lock_guard lock(mutex_);
  names_.push_back(std::move(name));
  return static_cast<int>(names_.size()) - 1;
}

void Trace::record(int name, double start, double end) {
  thread_local const int thread = thread_id();
  const std::lock_guard lock(mutex_);
  events_.push_back({name, thread, start, end});
}

void Trace::clear_events() {
  const std::lock_guard lock(mutex_);
  events_.clear();
}

std::string Trace::to_json() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  std::transform(names_.begin(), names_.end(), std::back_inserter(names), json_string);
  double origin = events_.empty() ? 0 : events_.front().start;
  std::map<int, int> tracks;
  for (const Event& event : events_) {
    origin = std::min(origin, event.start);
    tracks.try_emplace(event.thread, static_cast<int>(tracks.size()));
  }

  std::string json = R"({"traceEvents":[)"
                     R"({"ph":"M","pid":1,"name":"process_name","args":{"name":"smalti"}})";
  const auto out = std::back_inserter(json);
  for (const auto& [thread, track] : tracks) {
    fmt::format_to(out,
                   ",\n"
                   R"({{"ph":"M","pid":1,"tid":{0},"name":"thread_name",)"
                   R"("args":{{"name":"thread {0}"}}}})",
                   track);
  }
  for (const Event& event : events_) {
    fmt::format_to(out,
                   ",\n"
                   R"({{"ph":"X","pid":1,"tid":{},"name":{},"ts":{:.3f},"dur":{:.3f}}})",
                   tracks.at(event.thread), names[event.name], (event.start - origin) * 1e6,
                   (event.end - event.start) * 1e6);
  }
  return json + "]}\n";
}

}  // namespace smalti::threads
