#include "mosaic/search/tree.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"

namespace smalti::mosaic {
namespace {

using Vector = std::array<float, 3 * Signature::kParts>;

/// The quarters alone. They vary in few ways, so groups that are formed by them have narrow ranges.
Vector vector_of(const Signature& signature) {
  constexpr int kParts = Signature::kParts;
  Vector vector;
  for (int channel = 0; channel < 3; ++channel) {
    std::copy_n(&signature.numbers[(channel * Signature::kViews + 1) * kParts], kParts,
                &vector[channel * kParts]);
  }
  return vector;
}

float dot(const Vector& a, const Vector& b) {
  std::array<float, 4> sums = {};
  for (size_t first = 0; first < a.size(); first += sums.size()) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += a[first + i] * b[first + i];
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

void add_scaled(Vector& sum, const Vector& term, float factor) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += term[i] * factor;
}

struct Member {
  float position;
  int32_t tile;
  Signature signature;
};

/// Roughly the direction in which a sample of these tiles differs most, by power iteration.
Vector main_axis(std::span<const Member> members) {
  constexpr int64_t kMostSamples = 64;
  const int64_t count = std::min(kMostSamples, std::ssize(members));
  std::array<Vector, kMostSamples> storage;
  const std::span samples(storage.data(), count);
  Vector mean = {};
  for (int64_t i = 0; i < count; ++i) {
    samples[i] = vector_of(members[i * members.size() / count].signature);
    add_scaled(mean, samples[i], 1.0F / static_cast<float>(count));
  }
  for (Vector& sample : samples) add_scaled(sample, mean, -1);

  Vector axis = *std::ranges::max_element(samples, {}, [](const Vector& v) { return dot(v, v); });
  for (int round = 0; round < 3; ++round) {
    const float shrink = 1 / (std::sqrt(dot(axis, axis)) + 1);
    Vector next = {};
    for (const Vector& sample : samples) add_scaled(next, sample, dot(sample, axis) * shrink);
    axis = next;
  }
  return axis;
}

/// Halves the members again and again, always at the edge of a node.
void sort_into_nodes(std::span<Member> members) {
  const int64_t count = std::ssize(members);
  if (count <= kLanes) return;
  int64_t node = kLanes;
  while (node * kLanes < count) node *= kLanes;
  const int64_t half = ceil_div(count, node) / 2 * node;

  const Vector axis = main_axis(members);
  for (Member& member : members) member.position = dot(vector_of(member.signature), axis);
  std::ranges::nth_element(members, members.begin() + half, {}, &Member::position);
  sort_into_nodes(members.first(half));
  sort_into_nodes(members.subspan(half));
}

/// Makes each node of a level a child on the next, with the extreme of each of its numbers.
template <class Pick>
std::vector<Signatures> extremes(std::span<const Signatures> nodes, int64_t children, Pick pick) {
  std::vector<Signatures> parents(ceil_div(std::ssize(nodes), kLanes));
  for (int64_t node = 0; node < std::ssize(nodes); ++node) {
    const size_t lanes = std::min<int64_t>(kLanes, children - node * kLanes);
    for (int number = 0; number < Signature::kNumbers; ++number) {
      parents[node / kLanes].numbers[number][node % kLanes] =
          pick(std::span(nodes[node].numbers[number], lanes));
    }
  }
  return parents;
}

}  // namespace

Tree::Tree(std::span<const Bundle> segments) {
  std::vector<Member> members;
  members.reserve(segments.size());
  for (const Bundle& one : segments) {
    members.push_back({0, static_cast<int32_t>(members.size()), signature_of(one)});
  }
  sort_into_nodes(members);

  int64_t children = std::ssize(members);
  lows_.emplace_back(ceil_div(children, kLanes));
  highs_.emplace_back();
  for (int64_t leaf = 0; leaf < children; ++leaf) {
    order_.push_back(members[leaf].tile);
    leaves_.push_back(segments[members[leaf].tile]);
    for (int number = 0; number < Signature::kNumbers; ++number) {
      lows_[0][leaf / kLanes].numbers[number][leaf % kLanes] =
          members[leaf].signature.numbers[number];
    }
  }
  for (; children > kLanes; children = ceil_div(children, kLanes)) {
    highs_.push_back(extremes(lows_.size() == 1 ? lows_[0] : highs_.back(), children,
                              [](auto values) { return std::ranges::max(values); }));
    lows_.push_back(
        extremes(lows_.back(), children, [](auto values) { return std::ranges::min(values); }));
  }
}

void Tree::describe(TileArrays& arrays) const {
  arrays.order = order_.data();
  arrays.segments = leaves_.data();
  arrays.height = static_cast<int>(lows_.size());
  for (size_t level = 0; level < lows_.size(); ++level) {
    const int64_t children = level == 0 ? std::ssize(order_) : std::ssize(lows_[level - 1]);
    arrays.levels.at(level) = {children, lows_[level].data(),
                               (level == 0 ? lows_ : highs_)[level].data()};
  }
}

}  // namespace smalti::mosaic
