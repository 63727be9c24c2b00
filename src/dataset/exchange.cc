#include "dataset/exchange.h"

#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>

#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
namespace {

template <class Exported>
std::shared_ptr<Exported> self_releasing() {
  return {new Exported{}, [](Exported* exported) {
            if (exported->release != nullptr) exported->release(exported);
            delete exported;
          }};
}

}  // namespace

ArrowBatch export_batch(const arrow::RecordBatch& batch) {
  ArrowBatch exported{self_releasing<ArrowSchema>(), self_releasing<ArrowArray>()};
  check(arrow::ExportRecordBatch(batch, exported.array.get(), exported.schema.get()));
  return exported;
}

ArrowBatch export_schema(const std::shared_ptr<arrow::Schema>& schema) {
  return export_batch(*value_of(arrow::RecordBatch::MakeEmpty(schema)));
}

std::shared_ptr<arrow::Schema> import_schema(ArrowSchema* schema) {
  return value_of(arrow::ImportSchema(schema));
}

std::shared_ptr<arrow::RecordBatch> import_batch(ArrowSchema* schema, ArrowArray* array) {
  return value_of(arrow::ImportRecordBatch(array, schema));
}

std::shared_ptr<arrow::Array> import_array(ArrowSchema* schema, ArrowArray* array) {
  return value_of(arrow::ImportArray(array, schema));
}

}  // namespace smalti::dataset
