// Which files of WebDataset's archives make up a row, and which column each is.
#pragma once

#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "dataset/opening/description.h"
#include "dataset/storage/storage.h"

namespace smalti::dataset {

struct Sample {
  std::string key;
  /// Each file's column, and its bytes in the archive.
  std::vector<std::pair<std::string, Range>> members;

  const Range* find(const std::string& column) const;
};

/// For each archive, its samples in the order of their first files. Files that share a name up to
/// its first dot are a sample, wherever they lie in the archive, unless the dots belong to the
/// images' names. Images of several formats become one column if no sample has two.
std::vector<std::vector<Sample>> read_samples(const std::vector<DataFile>& archives,
                                              Omissions& left_out);

bool is_image_column(const std::string& column);

}  // namespace smalti::dataset
