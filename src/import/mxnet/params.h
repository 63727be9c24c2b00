// MXNet's file of arrays (.params or .nd), in all four versions of its records.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/constant.h"

namespace smalti::import::mxnet {

struct StoredArray {
  /// Empty if the file is a list.
  std::string name;
  /// Null for a placeholder, which has no shape.
  graph::ConstantPtr value;
};

bool is_params(std::string_view bytes);

/// Dense arrays stay in the file. Sparse ones become dense, and bfloat16 becomes float32.
std::vector<StoredArray> read_params(const std::shared_ptr<const MappedFile>& file);

/// The stored values of a graph's variables.
struct Weights {
  std::map<std::string, graph::ConstantPtr> by_name;
  /// Ends the message for a weight that is not here.
  std::string likely_cause;
};

/// Takes the arrays whose names start with "arg:" or "aux:", as MXNet does.
Weights read_weights(const std::shared_ptr<const MappedFile>& file);

/// Translates MXNet's numbers for element types.
DType dtype_of_code(int64_t code);
int code_of(DType dtype);

}  // namespace smalti::import::mxnet
