// What tells a dataset from any other, and from what it was before.
#pragma once

#include "dataset/source.h"

namespace smalti::dataset {

/// Of the rows, and of the files' names, sizes and times of change. It stays when a dataset is
/// moved, but not when it is copied. A pickle and a stopped job go by this.
uint64_t stamp_digest(const Source& source);

/// Of the rows, the files' sizes, and up to 16 MiB from all over their contents. It stays when a
/// dataset is copied. A reader's state goes by this.
uint64_t content_digest(const Source& source);

/// Of the rows, and of the files' names and sizes, as in a reader's state of version 1.
uint64_t name_digest(const Source& source);

/// Throws if a table or archive, or any remote file, is no longer as it was listed. Local images
/// are checked as they are read.
void check_unchanged(const Source& source);

/// Throws if `output` would replace a file of the dataset's, or be taken for one next time.
void check_apart(const Source& source, const std::filesystem::path& output);

/// How many folders above `output` the nearest of the dataset's own lies, or 0 if none does.
int64_t levels_below_dataset(const Source& source, const std::filesystem::path& output);

}  // namespace smalti::dataset
