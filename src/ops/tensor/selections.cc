// Operators that keep some of their input, so that their outputs' shapes depend on data.
#include <algorithm>
#include <queue>
#include <unordered_map>

#include "base/shape.h"
#include "kernels/copy.h"
#include "ops/control/tensor_lists.h"
#include "ops/framework/families.h"
#include "ops/framework/view.h"
#include "ops/math/box.h"
#include "ops/tensor/sort_keys.h"

namespace smalti::ops {
namespace {

using Tensors = std::vector<Tensor>;

Tensor tensor_of(const Ints& values, Shape shape) {
  return Tensor(DType::kInt64, std::move(shape), values.data()).clone();
}

Tensor tensor_of(const Ints& values) { return tensor_of(values, {std::ssize(values)}); }

Ints positions_of_non_zeros(const Tensor& x) {
  Ints positions;
  visit(x.dtype(), [&]<class T>(T zero) {
    const std::span elements(static_cast<const T*>(x.data()), x.size());
    positions.resize(x.size() - std::ranges::count(elements, zero));
    // No branch, as a mask is hard to predict.
    for (size_t i = 0, found = 0; found < positions.size(); found += elements[i++] != zero)
      positions[found] = static_cast<int64_t>(i);
  });
  return positions;
}

Tensors compute_non_zero(const Args& args, SubgraphRunner* /*subgraphs*/) {
  Ints found = positions_of_non_zeros(args.tensor(0));
  Tensor result(DType::kInt64, {args.rank(0), std::ssize(found)});
  for (int64_t axis = args.rank(0); axis-- > 0;) {
    int64_t* row = result.values<int64_t>().data() + axis * std::ssize(found);
    for (int64_t& rest : found) {
      *row++ = rest % args.shape(0)[axis];
      rest /= args.shape(0)[axis];
    }
  }
  return {result};
}

/// The first input and the axis to work along. With no axis, it is flattened.
std::pair<Tensor, int> along_axis(const Args& args) {
  const Tensor& x = args.tensor(0);
  if (args.attributes().find<int64_t>("axis") != nullptr) return {x, args.axis(0)};
  return {reshaped(x, {x.size()}), 0};
}

Tensors compute_compress(const Args& args, SubgraphRunner* /*subgraphs*/) {
  const auto [x, axis] = along_axis(args);
  Ints kept = positions_of_non_zeros(args.tensor(1));
  std::erase_if(kept, [length = x.shape()[axis]](int64_t index) { return index >= length; });
  return {items_at(x, axis, kept)};
}

Tensors compute_unique(const Args& args, SubgraphRunner* /*subgraphs*/) {
  const auto [x, axis] = along_axis(args);
  const AroundAxes sizes(x.shape(), row_major(x.shape().size()), axis, axis);
  const int64_t width = sizes.outer * sizes.inner;
  std::vector<uint64_t> given(x.size()), keys(x.size());
  make_sort_keys(x.dtype(), x.data(), x.size(), given.data());
  for (int64_t i = 0; !keys.empty() && i < sizes.outer; ++i) {
    kernels::copy_matrix(sizeof(uint64_t), &given[i * sizes.length * sizes.inner], {sizes.inner, 1},
                         &keys[i * sizes.inner], {width, 1}, sizes.length, sizes.inner);
  }
  const auto item = [&](int64_t i) { return std::span(keys).subspan(i * width, width); };

  // Each item first points to the first of its equals.
  Ints inverse(sizes.length), firsts;
  std::unordered_map<std::string_view, int64_t> seen;
  for (int64_t i = 0; i < sizes.length; ++i) {
    const std::string_view bytes(reinterpret_cast<char*>(item(i).data()), item(i).size_bytes());
    inverse[i] = seen.try_emplace(bytes, i).first->second;
    if (inverse[i] == i) firsts.push_back(i);
  }
  if (args.flag("sorted", true)) {
    std::sort(firsts.begin(), firsts.end(), [&](int64_t a, int64_t b) {
      return std::ranges::lexicographical_compare(item(a), item(b));
    });
  }
  Ints places(sizes.length), counts(firsts.size());
  for (int64_t place = 0; place < std::ssize(firsts); ++place) places[firsts[place]] = place;
  for (int64_t& first : inverse) ++counts[first = places[first]];
  return {items_at(x, axis, firsts), tensor_of(firsts), tensor_of(inverse), tensor_of(counts)};
}

Tensors compute_suppression(const Args& args, SubgraphRunner* /*subgraphs*/) {
  const Shape& shape = args.shape(1);
  require(shape.size() == 3 && args.shape(0) == Shape{shape[0], shape[2], 4},
          "it takes boxes of [batch,count,4] and scores of [batch,classes,count]");
  const auto setting = [&](size_t input, double otherwise) {
    return args.has(input) && args.tensor(input).size() > 0 ? args.scalar(input) : otherwise;
  };
  const double most = setting(2, 0);
  const auto overlap = static_cast<float>(setting(3, 0));
  const auto least_score = static_cast<float>(setting(4, lowest<double>()));
  const bool is_centred = args.flag("center_point_box");
  const int64_t count = shape[2];

  Ints selected;
  for (int64_t row = 0; count > 0 && row < shape[0] * shape[1]; ++row) {
    const float* boxes = args.tensor(0).values<float>().data() + row / shape[1] * count * 4;
    const float* scores = args.tensor(1).values<float>().data() + row * count;
    // A heap, as few of them may be needed. The index is negated so that the first of equals wins.
    std::vector<std::pair<float, int64_t>> passed;
    for (int64_t i = 0; i < count; ++i) {
      if (scores[i] > least_score) passed.emplace_back(scores[i], -i);
    }
    std::priority_queue candidates(std::less<>{}, std::move(passed));
    std::vector<Box> kept;
    for (; !candidates.empty() && static_cast<double>(kept.size()) < most; candidates.pop()) {
      const int64_t index = -candidates.top().second;
      const float* at = boxes + 4 * index;
      const Box box =
          is_centred ? Box::around(at[0], at[1], at[2] / 2, at[3] / 2) : Box::at(at).ordered();
      const auto covers = [&](const Box& other) {
        return intersection_over_union(box, other) > overlap;
      };
      if (std::any_of(kept.begin(), kept.end(), covers)) continue;
      kept.push_back(box);
      selected.insert(selected.end(), {row / shape[1], row % shape[1], index});
    }
  }
  return {tensor_of(selected, {std::ssize(selected) / 3, 3})};
}

}  // namespace

Family selections() {
  return {
      {.name = "NonZero", .check = always<DType::kInt64>, .compute = compute_non_zero},
      {.name = "Compress",
       .min_inputs = 2,
       .attributes = "axis",
       .own_types = {1},
       .compute = compute_compress},
      {.name = "Unique",
       .max_outputs = 4,
       .attributes = "axis sorted",
       .check = [](const Args& args, size_t i) { return i == 0 ? args.dtype(0) : DType::kInt64; },
       .compute = compute_unique},
      {.name = "NonMaxSuppression",
       .min_inputs = 2,
       .max_inputs = 5,
       .attributes = "center_point_box",
       .types = kFloat,
       .own_types = {2, 3, 4},
       .check = always<DType::kInt64>,
       .compute = compute_suppression},
  };
}

}  // namespace smalti::ops
