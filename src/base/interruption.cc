#include "base/interruption.h"

#include <utility>

#include "base/clock.h"
#include "smalti/error.h"

namespace smalti {
namespace {

constexpr double kSecondsBetweenChecks = 0.05;
thread_local Interruption* innermost = nullptr;

}  // namespace

Interruption::Interruption(std::function<bool()> is_wanted)
    : is_wanted_(std::move(is_wanted)), outer_(std::exchange(innermost, this)) {}

Interruption::~Interruption() { innermost = outer_; }

void Interruption::check() {
  if (innermost == nullptr || now() < innermost->next_check_) return;
  if (innermost->is_wanted_()) throw CancelledError("stopped");
  innermost->next_check_ = now() + kSecondsBetweenChecks;
}

}  // namespace smalti
