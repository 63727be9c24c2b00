// A task's results for people to read, where lists of numbers would not do.
#pragma once

#include "dataset/write/table_writer.h"

namespace smalti::job {

/// For each row, what names it and what was found. The last `results` columns are the task's.
std::unique_ptr<dataset::TableWriter> terminal_writer(File& file, int results);

/// CSV in which each of the best classes has a cell for its label and one for its score.
std::unique_ptr<dataset::TableWriter> ranks_writer(File& file, const arrow::Schema& schema);

}  // namespace smalti::job
