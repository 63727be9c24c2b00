// The safetensors format: a JSON table of tensors, and then their bytes.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "graph/constant.h"

namespace smalti::import::checkpoint {

struct Weight {
  /// As the file names it, such as "F32".
  std::string type;
  Shape shape;
  std::shared_ptr<const MappedFile> file;
  std::string_view bytes;

  /// Part `index` of `count` equal ones along the first axis.
  Weight part(int64_t index, int64_t count) const;
  /// Stays in its file, unless it is of bfloat16. Throws unless it is of real numbers.
  graph::ConstantPtr constant() const;
};

using Weights = std::map<std::string, Weight, std::less<>>;

/// Adds a file's tensors. Throws if one of their names is taken.
void read_safetensors(const std::shared_ptr<const MappedFile>& file, Weights& weights);

}  // namespace smalti::import::checkpoint
