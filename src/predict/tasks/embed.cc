#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "predict/tasks/task.h"
#include "predict/tasks/top_k.h"

namespace smalti::job {

std::vector<double> unit_vector(const Tensor& values) {
  std::vector<double> vector = as_doubles(values);
  const double length =
      std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
  require(std::isfinite(length) && length > 0, "the embedding's length is {}", length);
  for (double& value : vector) value /= length;
  return vector;
}

Task embed(const TaskInputs& inputs) {
  const int64_t size = inputs.vector_size("one vector");
  return {{{"embedding", DType::kFloat32, Shape{size}, Form::kFixedList}},
          [=](const std::vector<Tensor>& outputs, const Geometry&) {
            const std::vector<double> unit = unit_vector(outputs.front());
            require(std::ssize(unit) == size, "expected {} numbers, but got {}", size, unit.size());
            return std::vector{
                vector_of(DType::kFloat32, std::vector<float>(unit.begin(), unit.end()))};
          }};
}

}  // namespace smalti::job
