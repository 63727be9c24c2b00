// A number for each channel, in double precision while passes fold them into one another.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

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

inline graph::ValueId add_vector(graph::Graph& graph, const Channels& values) {
  Tensor tensor(DType::kFloat32, {std::ssize(values)});
  std::copy(values.begin(), values.end(), tensor.values<float>().begin());
  return graph.add_constant(graph::make_constant(std::move(tensor)));
}

}  // namespace smalti::passes
