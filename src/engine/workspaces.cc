#include "engine/workspaces.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/clock.h"
#include "base/os/fork_safe.h"
#include "base/os/process.h"

namespace smalti::engine {
namespace {

/// Smaller arenas are kept, so that a quiet service stays warm.
constexpr size_t kLargeArena = size_t{64} << 20;
constexpr double kStaleSeconds = 2;
constexpr std::chrono::milliseconds kBetweenSweeps{250};

thread_local const Workspace* last_workspace = nullptr;

bool is_large(const Workspace& workspace) { return workspace.arena.size() >= kLargeArena; }

bool is_stale(const Workspace& workspace) {
  return is_large(workspace) && now() - workspace.last_filled > kStaleSeconds;
}

}  // namespace

Workspaces::Lease::Lease(Workspaces& owner) : owner_(owner) {
  const BriefLock lock;
  std::list<Workspace>& idle = owner_.idle_;
  if (idle.empty()) idle.emplace_back();
  // The one that this thread had last is still in its core's cache.
  const auto chosen =
      std::ranges::find_if(idle, [](const Workspace& one) { return &one == last_workspace; });
  one_.splice(one_.begin(), idle, chosen != idle.end() ? chosen : idle.begin());
  last_workspace = &one_.front();
}

Workspaces::Lease::~Lease() {
  Workspace& used = workspace();
  const bool is_filled = std::exchange(used.needed_bytes, 0) > used.arena.size() / 2;
  if (is_large(used) && is_filled) used.last_filled = now();
  if (is_stale(used)) used.arena = {};
  const int process = is_large(used) ? process_id() : 0;
  {
    const BriefLock lock;
    owner_.idle_.splice(owner_.idle_.begin(), one_);
    if (process == 0 || std::exchange(owner_.sweeper_, process) == process) return;
  }
  owner_.start_sweeper();
}

bool Workspaces::sweep() {
  std::vector<Memory> freed;  // once the lock is gone
  const BriefLock lock;
  for (Workspace& workspace : idle_) {
    if (is_stale(workspace)) freed.push_back(std::exchange(workspace.arena, {}));
  }
  if (std::ranges::none_of(idle_, is_large)) sweeper_ = 0;
  return sweeper_ != 0;
}

void Workspaces::start_sweeper() {
  try {
    std::thread([owner = weak_from_this()] {
      for (;;) {
        std::this_thread::sleep_for(kBetweenSweeps);
        if (const auto alive = owner.lock(); !alive || !alive->sweep()) return;
      }
    }).detach();
  } catch (const std::exception&) {
    const BriefLock lock;
    sweeper_ = 0;  // out of threads: a later run tries again
  }
}

}  // namespace smalti::engine
