#pragma once

#include <list>
#include <memory>

#include "engine/plan.h"

namespace smalti::engine {

/// A model's workspaces, one for each run at a time. A large arena that runs have stopped needing
/// goes back to the system, whether or not other runs follow.
class Workspaces : public std::enable_shared_from_this<Workspaces> {
 public:
  /// The loan of a workspace to one run.
  class Lease {
   public:
    explicit Lease(Workspaces& owner);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Workspace& workspace() { return one_.front(); }

   private:
    Workspaces& owner_;
    std::list<Workspace> one_;
  };

 private:
  /// Frees the idle arenas that are stale, and returns whether any large one is left among them.
  bool sweep();
  void start_sweeper();

  /// Under BriefLock. A list, since moving an element between lists allocates nothing.
  std::list<Workspace> idle_;
  /// The process in which a thread is sweeping, or 0.
  int sweeper_ = 0;
};

}  // namespace smalti::engine
