#include "predict/tasks/top_k.h"

#include <arrow/util/float16.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace smalti::job {
namespace {

template <class T>
std::vector<double> widen(const Tensor& tensor) {
  const auto* first = static_cast<const T*>(tensor.data());
  std::vector<double> values(static_cast<size_t>(tensor.size()));
  std::transform(first, first + tensor.size(), values.begin(),
                 [](T value) { return static_cast<double>(value); });
  return values;
}

}  // namespace

std::vector<double> as_doubles(const Tensor& tensor) {
  switch (tensor.dtype()) {
    case DType::kInt8: return widen<int8_t>(tensor);
    case DType::kInt16: return widen<int16_t>(tensor);
    case DType::kInt32: return widen<int32_t>(tensor);
    case DType::kInt64: return widen<int64_t>(tensor);
    case DType::kBool:
    case DType::kUint8: return widen<uint8_t>(tensor);
    case DType::kUint16: return widen<uint16_t>(tensor);
    case DType::kUint32: return widen<uint32_t>(tensor);
    case DType::kUint64: return widen<uint64_t>(tensor);
    case DType::kFloat16: return widen<arrow::util::Float16>(tensor);
    case DType::kFloat32: return widen<float>(tensor);
    case DType::kFloat64: break;
  }
  return widen<double>(tensor);
}

TopK top_k(const Tensor& values, int64_t k, Scores kind) {
  const bool softmax = kind == Scores::kSoftmax;
  const std::vector<double> scores = as_doubles(values);
  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + k, order.end(), [&](int64_t a, int64_t b) {
    if (std::isnan(scores[a]) != std::isnan(scores[b])) return std::isnan(scores[b]);
    return scores[a] > scores[b] || (!(scores[a] < scores[b]) && a < b);
  });

  const auto weight = [&](double score) { return std::exp(score - scores[order.front()]); };
  double total = 0;
  if (softmax) {
    for (const double score : scores) total += weight(score);
  }
  TopK top{Tensor(DType::kInt64, {k}), Tensor(DType::kFloat32, {k})};
  for (int64_t rank = 0; rank < k; ++rank) {
    double score = scores[order[rank]];
    if (kind == Scores::kSigmoid) score = 1 / (1 + std::exp(-score));
    top.indices.values<int64_t>()[rank] = order[rank];
    top.scores.values<float>()[rank] = static_cast<float>(softmax ? weight(score) / total : score);
  }
  return top;
}

}  // namespace smalti::job
