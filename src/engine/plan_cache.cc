#include "engine/plan_cache.h"

#include <algorithm>
#include <mutex>

#include "threads/float_mode.h"

namespace smalti::engine {
namespace {

constexpr size_t kMaxFootprint = size_t{32} << 20;
/// These many stay whatever their size, so that a model of several segments does not thrash.
constexpr size_t kAlwaysKept = 8;

uint64_t hash_of(const void* graph, std::span<const Tensor> inputs) {
  auto hash = reinterpret_cast<uintptr_t>(graph);
  for (const Tensor& input : inputs) {
    for (const int64_t size : input.shape()) hash = (hash ^ size) * 0x9E3779B97F4A7C15;
  }
  return hash;
}

}  // namespace

std::shared_ptr<const Plan> PlanCache::find(uint64_t hash, const void* graph,
                                            std::span<const Tensor> inputs) {
  const auto has_shape = [](const Tensor& input, const Shape& shape) {
    return input.shape() == shape;
  };
  const BriefLock lock;
  for (auto [found, end] = by_hash_.equal_range(hash); found != end; ++found) {
    const Entry& entry = *found->second;
    if (entry.graph.get() == graph &&
        std::equal(inputs.begin(), inputs.end(), entry.shapes.begin(), has_shape)) {
      by_recency_.splice(by_recency_.begin(), by_recency_, found->second);
      return entry.plan;
    }
  }
  return nullptr;
}

void PlanCache::insert(Entry entry) {
  {
    const BriefLock lock;
    footprint_ += entry.plan->footprint();
    by_recency_.push_front(std::move(entry));
    by_hash_.emplace(by_recency_.front().hash, by_recency_.begin());
  }
  // A device's plan holds its arena, and is never one of several segments.
  policy_.device ? trim(policy_.device->plan_budget(), 1) : trim(kMaxFootprint, kAlwaysKept);
}

void PlanCache::trim(size_t bytes, size_t plans) {
  std::list<Entry> evicted;  // destroyed once the lock is gone
  const BriefLock lock;
  while (footprint_ > bytes && by_recency_.size() > plans) {
    const auto oldest = std::prev(by_recency_.end());
    footprint_ -= oldest->plan->footprint();
    const auto [first, last] = by_hash_.equal_range(oldest->hash);
    by_hash_.erase(
        std::find_if(first, last, [&](const auto& pair) { return pair.second == oldest; }));
    evicted.splice(evicted.begin(), by_recency_, oldest);
  }
}

template <class Pointer>
std::shared_ptr<const Plan> PlanCache::find_or_make(const Pointer& graph,
                                                    std::span<const Tensor> inputs) {
  const uint64_t hash = hash_of(graph.get(), inputs);
  if (auto plan = find(hash, graph.get(), inputs)) return plan;
  const std::lock_guard turn(planning_);
  if (auto plan = find(hash, graph.get(), inputs)) return plan;

  const threads::FloatModeScope mode(threads::kKernelFloatMode);
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Tensor& input : inputs) shapes.push_back(input.shape());
  const auto specialize = [&] { return passes::specialize(graph, shapes); };
  std::shared_ptr<const Plan> plan;
  try {
    plan = std::make_shared<const Plan>(specialize, policy_);
  } catch (const LimitError&) {
    if (!policy_.device || footprint_ == 0) throw;
    trim(0, 0);  // the other plans may hold the memory that this one lacks
    plan = std::make_shared<const Plan>(specialize, policy_);
  }
  insert({hash, graph, std::move(shapes), plan});
  return plan;
}

std::shared_ptr<const Plan> PlanCache::plan_for(const GraphPtr& graph,
                                                std::span<const Tensor> inputs) {
  return find_or_make(graph, inputs);
}

std::shared_ptr<const Plan> PlanCache::plan_for(const passes::TailPtr& tail,
                                                std::span<const Tensor> inputs) {
  return find_or_make(tail, inputs);
}

}  // namespace smalti::engine
