// The plans of one model, by graph and input shapes. The least recently used go first.
#pragma once

#include <list>
#include <memory>
#include <span>
#include <unordered_map>

#include "base/os/fork_safe.h"
#include "engine/plan.h"

namespace smalti::engine {

using passes::GraphPtr;

class PlanCache {
 public:
  explicit PlanCache(PlanPolicy policy) : policy_(std::move(policy)) {}

  /// Allocates nothing if the plan is there.
  std::shared_ptr<const Plan> plan_for(const GraphPtr& graph, std::span<const Tensor> inputs);
  std::shared_ptr<const Plan> plan_for(const passes::TailPtr& tail, std::span<const Tensor> inputs);

 private:
  struct Entry {
    uint64_t hash;
    /// Or a tail. It is held so that its address is not used again.
    std::shared_ptr<const void> graph;
    std::vector<Shape> shapes;
    std::shared_ptr<const Plan> plan;
  };

  template <class Pointer>
  std::shared_ptr<const Plan> find_or_make(const Pointer& graph, std::span<const Tensor> inputs);
  std::shared_ptr<const Plan> find(uint64_t hash, const void* graph,
                                   std::span<const Tensor> inputs);
  void insert(Entry entry);
  /// Drops the oldest plans until these hold no more bytes, or no more are left.
  void trim(size_t bytes, size_t plans);

  PlanPolicy policy_;
  /// Keeps callers who arrive together from each packing the weights.
  ForkSafeMutex planning_;
  // Under BriefLock.
  std::list<Entry> by_recency_;
  std::unordered_multimap<uint64_t, std::list<Entry>::iterator> by_hash_;
  size_t footprint_ = 0;
};

}  // namespace smalti::engine
