// Lets a front end stop a long call that reports no progress, such as opening a dataset.
#pragma once

#include <functional>

namespace smalti {

/// Until the end of the scope, this thread's long loops ask `is_wanted` now and then.
class Interruption {
 public:
  explicit Interruption(std::function<bool()> is_wanted);
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  /// For each turn of such a loop. Throws CancelledError.
  static void check();

 private:
  std::function<bool()> is_wanted_;
  Interruption* outer_;
  double next_check_ = 0;
};

}  // namespace smalti
