#include "results/copies.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <numeric>

#include "base/fail.h"
#include "base/interruption.h"
#include "base/limits.h"
#include "dataset/storage/checksum.h"
#include "results/least.h"
#include "threads/pool.h"

namespace smalti::results {
namespace {

/// Far more than rounding can take from a bound.
constexpr float kSlack = 1e-4F;

/// Disjoint sets that threads may join at once. A set's root is its first row.
class Groups {
 public:
  explicit Groups(int64_t rows) : parents_(rows) {
    for (int64_t row = 0; row < rows; ++row) parents_[row] = row;
  }

  int64_t root_of(int64_t row) {
    for (int64_t parent = parents_[row]; parent != row; parent = parents_[row]) {
      const int64_t above = parents_[parent];
      if (above != parent) parents_[row].store(above, std::memory_order_relaxed);
      row = above;
    }
    return row;
  }

  void join(int64_t one, int64_t other) {
    for (bool is_joined = false; !is_joined;) {
      const auto [first, last] = std::minmax({root_of(one), root_of(other)});
      int64_t expected = last;
      is_joined = first == last || parents_[last].compare_exchange_strong(expected, first);
    }
  }

  /// Those of several rows, the largest first.
  std::vector<std::vector<int64_t>> listed() {
    std::map<int64_t, std::vector<int64_t>> by_root;
    for (int64_t row = 0; row < std::ssize(parents_); ++row) {
      if (const int64_t root = root_of(row); root != row)
        by_root.try_emplace(root, 1, root).first->second.push_back(row);
    }
    std::vector<std::vector<int64_t>> groups;
    groups.reserve(by_root.size());
    for (auto& [root, members] : by_root) groups.push_back(std::move(members));
    std::ranges::stable_sort(groups, std::greater(), &std::vector<int64_t>::size);
    return groups;
  }

 private:
  std::vector<std::atomic<int64_t>> parents_;
};

/// Each vector's first `count` numbers, and then the length of the rest.
Matrix starts_of(const Matrix& vectors, int64_t count, int64_t step = 1) {
  Matrix starts = {count + 1};
  starts.resize(ceil_div(vectors.rows(), step));
  for (int64_t row = 0; row < starts.rows(); ++row) {
    const std::span<const float> vector = vectors[row * step];
    float* last = std::copy_n(vector.begin(), count, &starts.values[row * starts.length]);
    *last = std::sqrt(dot(vector.subspan(count), vector.subspan(count)));
  }
  return starts;
}

/// The length of the starts that costs least on a sample. It changes no result.
int64_t best_start(const Matrix& vectors, float threshold) {
  constexpr int64_t kSample = 512, kSteps = 16;
  // A pair that is compared whole is fetched from memory, and is no part of a matrix product.
  constexpr int64_t kPenalty = 40;
  std::pair<int64_t, int64_t> best = {INT64_MAX, vectors.length};
  for (int64_t step = 1; step <= kSteps; ++step) {
    const int64_t count = vectors.length * step / kSteps;
    const Matrix starts = starts_of(vectors, count, ceil_div(vectors.rows(), kSample));
    const kernels::Rows<const float> rows = {starts.values.data(), starts.length};
    int64_t passed = 0;
    Products(rows, starts.rows(), starts.length)
        .for_each(rows, starts.rows(), [&](int64_t row, std::span<const float> bounds) {
          passed += std::ranges::count_if(bounds.first(row),
                                          [&](float bound) { return bound >= threshold; });
        });
    best = std::min(
        best,
        {starts.rows() * starts.rows() / 2 * count + passed * kPenalty * vectors.length, count});
  }
  return best.second;
}

/// Two photos of flowers typically have a cosine of 0.08 under DINOv2 and of 0.73 under SigLIP, so
/// no one threshold serves. Copies are to be ten times nearer than such a pair: see
/// docs/results.md.
double usual_threshold(const Vectors& vectors) {
  constexpr int64_t kSample = 512;
  constexpr double kLeast = 0.9, kMost = 0.98;
  const Matrix sample = vectors.pick(Least::sample_of(vectors.rows(), kSample).rows());
  std::vector<float> cosines;
  for (int64_t row = 0; row < sample.rows(); ++row) {
    for (int64_t other = 0; other < row; ++other) {
      if (sample.has[row] != 0 && sample.has[other] != 0)
        cosines.push_back(dot(sample[row], sample[other]));
    }
  }
  if (cosines.empty()) return kMost;
  const auto median = cosines.begin() + (std::ssize(cosines) - 1) / 2;
  std::ranges::nth_element(cosines, median);
  return std::clamp(std::round(1000 - 100 * (1.0 - *median)) / 1000, kLeast, kMost);
}

/// Rows that are in memory together.
struct Stripe {
  std::vector<int64_t> rows;
  Matrix vectors;
  Matrix starts;
};

/// Loads stripes, all with starts of the length that suits the first.
class Stripes {
 public:
  Stripes(const Vectors& vectors, float threshold, int64_t rows_each)
      : vectors_(vectors), threshold_(threshold), rows_each_(rows_each) {}

  int64_t count() const { return ceil_div(vectors_.rows(), rows_each_); }

  Stripe load(int64_t index) {
    const Range range = {index * rows_each_, std::min((index + 1) * rows_each_, vectors_.rows())};
    std::vector<int64_t> rows(range.size());
    std::iota(rows.begin(), rows.end(), range.begin);
    return with_starts({std::move(rows), vectors_.load(range)});
  }

  Stripe pick(const std::vector<int64_t>& rows) { return with_starts({rows, vectors_.pick(rows)}); }

 private:
  Stripe with_starts(Stripe stripe) {
    if (!start_) start_ = best_start(stripe.vectors, threshold_);
    stripe.starts = starts_of(stripe.vectors, *start_);
    return stripe;
  }

  const Vectors& vectors_;
  float threshold_;
  int64_t rows_each_;
  std::optional<int64_t> start_;
};

/// Whether any reaches the limit. Few do, so this is what most bounds meet.
bool any_reaches(std::span<const float> bounds, float limit) {
  constexpr size_t kLanes = 32;
  int count = 0;
  for (; bounds.size() >= kLanes; bounds = bounds.subspan(kLanes)) {
    for (size_t lane = 0; lane < kLanes; ++lane) count += bounds[lane] >= limit ? 1 : 0;
  }
  return count > 0 || !bounds.empty();
}

/// Joins each row of `later` with its copies in `earlier`, which may be the same stripe.
void compare(const Stripe& earlier, const Stripe& later, float threshold, int threads,
             Groups& groups) {
  constexpr int64_t kSetRows = 384;
  const int64_t depth = later.starts.length;
  const int64_t sets = ceil_div(later.vectors.rows(), kSetRows);
  threads::parallel_for(sets, threads, [&](int64_t index, int /*slot*/) {
    Interruption::check();
    const int64_t first = index * kSetRows;
    const int64_t count = std::min(kSetRows, later.vectors.rows() - first);
    const int64_t before = &earlier == &later ? first + count : earlier.vectors.rows();
    const auto check = [&](int64_t row, std::span<const float> bounds) {
      if (!any_reaches(bounds, threshold - kSlack) || earlier.vectors.has[row] == 0) return;
      for (int64_t at = first; at < first + count; ++at) {
        if (bounds[at - first] < threshold - kSlack || later.vectors.has[at] == 0) continue;
        const int64_t one = earlier.rows[row], other = later.rows[at];
        if (groups.root_of(one) == groups.root_of(other)) continue;
        const std::span<const float> a = earlier.vectors[row], b = later.vectors[at];
        // Rounding may leave a vector's cosine with itself below 1.
        if (dot(a, b) >= threshold || std::ranges::equal(a, b)) groups.join(one, other);
      }
    };
    Products({later.starts[first].data(), depth}, count, depth)
        .for_each({earlier.starts.values.data(), depth}, before, check);
  });
}

/// Each of these returns how many rows have no vector.
int64_t join_all(Stripes& stripes, float threshold, int threads, Groups& groups) {
  int64_t without_vector = 0;
  for (int64_t index = 0; index < stripes.count(); ++index) {
    const Stripe earlier = stripes.load(index);
    without_vector += std::ranges::count(earlier.vectors.has, 0);
    compare(earlier, earlier, threshold, threads, groups);
    for (int64_t next = index + 1; next < stripes.count(); ++next)
      compare(earlier, stripes.load(next), threshold, threads, groups);
  }
  return without_vector;
}

int64_t join_equal_and_sampled(Stripes& stripes, const Stripe& sample, float threshold, int threads,
                               Groups& groups) {
  int64_t without_vector = 0;
  std::vector<std::pair<uint64_t, int64_t>> checksums;
  for (int64_t index = 0; index < stripes.count(); ++index) {
    const Stripe stripe = stripes.load(index);
    without_vector += std::ranges::count(stripe.vectors.has, 0);
    compare(sample, stripe, threshold, threads, groups);
    for (int64_t at = 0; at < stripe.vectors.rows(); ++at) {
      const std::span<const float> vector = stripe.vectors[at];
      const std::string_view bytes(reinterpret_cast<const char*>(vector.data()),
                                   vector.size_bytes());
      if (stripe.vectors.has[at] != 0)
        checksums.emplace_back(dataset::checksum_of(bytes), stripe.rows[at]);
    }
  }
  std::ranges::sort(checksums);
  for (size_t at = 1; at < checksums.size(); ++at) {
    if (checksums[at].first == checksums[at - 1].first)
      groups.join(checksums[at].second, checksums[at - 1].second);
  }
  return without_vector;
}

/// Takes a stripe's worth of groups at a time, whose first vectors are held while the rest go by.
Json with_scores(const std::vector<std::vector<int64_t>>& groups, const Vectors& vectors,
                 int64_t stripe_rows) {
  Json all = Json::array();
  for (std::span<const std::vector<int64_t>> left = groups; !left.empty();) {
    const std::span some = left.first(std::min<size_t>(stripe_rows, left.size()));
    left = left.subspan(some.size());
    std::vector<int64_t> firsts;
    std::map<int64_t, std::pair<int64_t, float>> members;
    for (const std::vector<int64_t>& group : some) {
      firsts.push_back(group.front());
      for (const int64_t row : group) members[row] = {group.front(), 0};
    }
    std::ranges::sort(firsts);
    const Matrix leaders = vectors.pick(firsts);
    vectors.scan({firsts.front(), members.rbegin()->first + 1},
                 [&](int64_t first, const Matrix& part, int /*slot*/) {
                   for (auto at = members.lower_bound(first);
                        at != members.end() && at->first < first + part.rows(); ++at) {
                     auto& [leader, score] = at->second;
                     score =
                         dot(part[at->first - first],
                             leaders[std::ranges::lower_bound(firsts, leader) - firsts.begin()]);
                   }
                 });
    for (const std::vector<int64_t>& group : some) {
      Json& list = all.emplace_back();
      for (const int64_t row : group)
        list.push_back({{"row", row}, {"score", std::min(members[row].second, 1.0F)}});
    }
  }
  return all;
}

}  // namespace

Json find_copies(const Vectors& vectors, std::optional<double> chosen, double most_pairs) {
  const double threshold = chosen ? *chosen : usual_threshold(vectors);
  require(threshold > 0 && threshold <= 1,
          "the threshold must be a cosine above 0 and up to 1, but is {}", threshold);
  const int64_t stripe_bytes = std::min<int64_t>(64 << 20, limit_of(Limit::kTensorBytes));
  const int64_t stripe_rows = std::max<int64_t>(stripe_bytes / vectors.length() / 4, 1);
  const auto least = static_cast<float>(threshold);
  const auto rows = static_cast<double>(vectors.rows());
  Stripes stripes(vectors, least, stripe_rows);
  Groups sets(vectors.rows());
  const std::vector<int64_t> sample =
      rows * rows / 2 > most_pairs
          ? Least::sample_of(vectors.rows(), std::llround(std::ceil(most_pairs / rows))).rows()
          : std::vector<int64_t>();
  const int64_t without_vector =
      sample.empty()
          ? join_all(stripes, least, vectors.threads(), sets)
          : join_equal_and_sampled(stripes, stripes.pick(sample), least, vectors.threads(), sets);

  const std::vector<std::vector<int64_t>> groups = sets.listed();
  int64_t members = 0, sampled_members = 0;
  for (const std::vector<int64_t>& group : groups) {
    members += std::ssize(group);
    for (const int64_t row : group)
      sampled_members += std::ranges::binary_search(sample, row) ? 1 : 0;
  }
  Json figures = {{"rows", vectors.rows()},
                  {"without_vector", without_vector},
                  {"threshold", threshold},
                  {"group_count", groups.size()},
                  {"rows_in_groups", members}};
  if (!sample.empty())
    figures["sample"] = {{"rows", sample.size()}, {"with_copies", sampled_members}};
  figures["groups"] = with_scores(groups, vectors, stripe_rows);
  return figures;
}

Json largest_groups(const Json& copies, size_t pictures) {
  constexpr size_t kMostMembers = 24;
  Json shown;
  for (const auto& [key, value] : copies.items())
    shown[key] = key == "groups" ? Json::array() : value;
  for (const Json& group : copies["groups"]) {
    const size_t count = std::min(group.size(), kMostMembers);
    if (count > pictures) break;
    pictures -= count;
    shown["groups"].push_back(
        {{"size", group.size()},
         {"members", Json::array_t(group.begin(), group.begin() + static_cast<ptrdiff_t>(count))}});
  }
  return shown;
}

}  // namespace smalti::results
