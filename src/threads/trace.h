// Records what each thread did and when. Only raw times are kept while work runs; formatting
// comes afterwards.
#pragma once

#include <mutex>
#include <string>
#include <vector>

namespace smalti::threads {

class Trace {
 public:
  /// Registers a name for events. Like record, it may be called from any thread.
  int add_name(std::string name);

  /// Adds an event to the calling thread's track. Times come from now().
  void record(int name, double start, double end);

  void clear_events();

  /// Chrome's trace format, which Perfetto opens.
  std::string to_json() const;

 private:
  struct Event {
    int name;
    int thread;
    double start;
    double end;
  };
  mutable std::mutex mutex_;
  std::vector<std::string> names_;
  std::vector<Event> events_;
};

}  // namespace smalti::threads
