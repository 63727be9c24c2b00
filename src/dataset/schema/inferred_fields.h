// Working out what a dataset's columns hold: from what is declared, or else from their types, their
// metadata and their first rows.
#pragma once

#include "dataset/source.h"

namespace smalti::dataset {

Field field_of(const Source& source, const ColumnPath& column);
/// One for each of the schema's columns.
std::vector<Field> fields_of(const Source& source);

}  // namespace smalti::dataset
