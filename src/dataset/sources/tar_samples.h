// Which files of WebDataset's archives make up a row, and which column each is.
#pragma once

#include <string>
#include <vector>

#include "dataset/opening/description.h"
#include "dataset/sources/tar_index.h"

namespace smalti::dataset {

/// For each archive, its samples in the order of their first files. Files that share a name up to
/// its first dot are a sample, wherever they lie in the archive, unless the dots belong to the
/// images' names. Images of several formats become one column if no sample has two.
std::vector<TarIndex> read_samples(const std::vector<DataFile>& archives, Omissions& left_out);

bool is_image_column(const std::string& column);

}  // namespace smalti::dataset
