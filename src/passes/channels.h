// A number for each channel, in double precision while passes fold them into one another.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "base/shape.h"
#include "ops/framework/args.h"

namespace smalti::passes {

using Channels = std::vector<double>;

/// For a constant vector, or `otherwise` throughout if the input is absent.
inline std::optional<Channels> vector_input(const ops::Args& args, size_t input, int64_t channels,
                                            double otherwise = 0) {
  if (!args.has(input)) return Channels(channels, otherwise);
  if (!args.constant(input) || args.shape(input) != Shape{channels}) return std::nullopt;
  return args.reals(input);
}

/// For a constant that an operator broadcasts along the channels that a Conv's `weights` give.
inline std::optional<Channels> channel_input(const ops::Args& args, size_t input,
                                             const Shape& weights) {
  if (!args.constant(input) || args.shape(input).size() > weights.size()) return std::nullopt;
  Shape shape = args.shape(input);
  shape.insert(shape.begin(), weights.size() - shape.size(), 1);
  if (element_count(shape) != shape[1] || (shape[1] != 1 && shape[1] != weights[0]))
    return std::nullopt;
  Channels values = args.reals(input);
  if (shape[1] == 1) values.assign(weights[0], double{values[0]});
  return values;
}

inline graph::ValueId add_vector(graph::Graph& graph, const Channels& values) {
  Tensor tensor(DType::kFloat32, {std::ssize(values)});
  std::copy(values.begin(), values.end(), tensor.values<float>().begin());
  return graph.add_constant(graph::make_constant(std::move(tensor)));
}

}  // namespace smalti::passes
