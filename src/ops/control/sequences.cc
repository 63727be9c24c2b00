// Lists of tensors. Their items are shared, never copied, and they are never part of a plan.
#include "base/limits.h"
#include "ops/control/tensor_lists.h"
#include "ops/framework/families.h"

namespace smalti::ops {
namespace {

using Tensors = std::vector<Tensor>;

const Tensors& items_of(const Args& args) { return *args.tensor(0).items(); }

Tensors as_sequence(const Args& args, Tensors items) {
  return {Tensor::sequence(args.output_dtype(), std::move(items))};
}

int64_t position_in(const Args& args, size_t input, int64_t otherwise) {
  if (!args.has(input)) return otherwise;
  args.scalar(input);
  return args.ints(input)[0];
}

Tensors compute_construct(const Args& args, SubgraphRunner* /*subgraphs*/) {
  Tensors items;
  for (size_t input = 0; input < args.count(); ++input) items.push_back(args.tensor(input));
  return as_sequence(args, std::move(items));
}

Tensors compute_insert(const Args& args, SubgraphRunner* /*subgraphs*/) {
  Tensors items = items_of(args);
  const int64_t length = std::ssize(items);
  const int64_t position = position_in(args, 2, length);
  items.insert(items.begin() + (position == length ? length : checked_index(position, length)),
               args.tensor(1));
  return as_sequence(args, std::move(items));
}

Tensors compute_erase(const Args& args, SubgraphRunner* /*subgraphs*/) {
  Tensors items = items_of(args);
  items.erase(items.begin() + checked_index(position_in(args, 1, -1), std::ssize(items)));
  return as_sequence(args, std::move(items));
}

Tensors compute_at(const Args& args, SubgraphRunner* /*subgraphs*/) {
  return {items_of(args)[checked_index(position_in(args, 1, 0), std::ssize(items_of(args)))]};
}

Tensors compute_length(const Args& args, SubgraphRunner* /*subgraphs*/) {
  const int64_t length = std::ssize(items_of(args));
  return {Tensor(DType::kInt64, {}, &length).clone()};
}

Tensors compute_split(const Args& args, SubgraphRunner* /*subgraphs*/) {
  const Tensor& x = args.tensor(0);
  const int axis = args.axis(0);
  const int64_t length = x.shape()[axis];
  Ints sizes = args.has(1) ? args.ints(1) : Ints{1};
  if (!args.has(1) || args.rank(1) == 0) {
    const int64_t each = sizes[0];
    require(each > 0, "the size {} is not positive", each);
    check_limit(Limit::kTensorBytes, length / each / 8 * static_cast<int64_t>(8 * sizeof(Tensor)),
                "the size of a sequence");
    sizes.assign(length / each, each);
    if (length % each != 0) sizes.push_back(length % each);
  }
  Tensors items;
  Range range;
  for (const int64_t size : sizes) {
    require(size >= 0 && size <= length - range.end, "the sizes do not add up to {}", length);
    range = {range.end, range.end + size};
    const bool drops_axis = !args.has(1) && !args.flag("keepdims", true);
    items.push_back(drops_axis ? item_of(x, axis, range.begin) : slice_of(x, axis, range));
  }
  require(range.end == length, "the sizes do not add up to {}", length);
  return as_sequence(args, std::move(items));
}

Tensors compute_concat(const Args& args, SubgraphRunner* /*subgraphs*/) {
  const auto join = args.flag("new_axis") ? stack : concatenate;
  return {join(items_of(args), args.attributes().get<int64_t>("axis"))};
}

}  // namespace

Family sequences() {
  return {
      {.name = "SequenceEmpty",
       .min_inputs = 0,
       .attributes = "dtype",
       .check = [](const Args& args, size_t) { return args.type("dtype", DType::kFloat32); },
       .compute = compute_construct,
       .gives_sequence = always_sequence},
      {.name = "SequenceConstruct",
       .max_inputs = kUnbounded,
       .compute = compute_construct,
       .gives_sequence = always_sequence},
      {.name = "SequenceInsert",
       .min_inputs = 2,
       .max_inputs = 3,
       .own_types = {2},
       .compute = compute_insert,
       .sequence_inputs = {0},
       .gives_sequence = always_sequence},
      {.name = "SequenceErase",
       .max_inputs = 2,
       .own_types = {1},
       .compute = compute_erase,
       .sequence_inputs = {0},
       .gives_sequence = always_sequence},
      {.name = "SequenceAt",
       .min_inputs = 2,
       .own_types = {1},
       .compute = compute_at,
       .sequence_inputs = {0}},
      {.name = "SequenceLength",
       .check = always<DType::kInt64>,
       .compute = compute_length,
       .sequence_inputs = {0}},
      {.name = "SplitToSequence",
       .max_inputs = 2,
       .attributes = "axis keepdims",
       .own_types = {1},
       .compute = compute_split,
       .gives_sequence = always_sequence},
      {.name = "ConcatFromSequence",
       .attributes = "axis new_axis",
       .compute = compute_concat,
       .sequence_inputs = {0}},
  };
}

}  // namespace smalti::ops
