// Record batches to and from Arrow's C data interface.
#pragma once

#include <arrow/type_fwd.h>

#include "smalti/dataset.h"

namespace smalti::dataset {

ArrowBatch export_batch(const arrow::RecordBatch& batch);
/// A batch with no rows.
ArrowBatch export_schema(const std::shared_ptr<arrow::Schema>& schema);

// These take their arguments over.
std::shared_ptr<arrow::Schema> import_schema(ArrowSchema* schema);
std::shared_ptr<arrow::RecordBatch> import_batch(ArrowSchema* schema, ArrowArray* array);
std::shared_ptr<arrow::Array> import_array(ArrowSchema* schema, ArrowArray* array);

}  // namespace smalti::dataset
