#include "predict/result_columns.h"

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "base/shape.h"
#include "dataset/schema/columns.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::job {
namespace {

using arrow::ArrayBuilder;
using arrow::Status;
using dataset::check;
using dataset::value_of;

std::shared_ptr<arrow::Field> list_field(const std::string& name,
                                         const std::shared_ptr<arrow::DataType>& element,
                                         const std::optional<Shape>& shape) {
  return arrow::field(dataset::to_utf8(name), arrow::list(element),
                      arrow::key_value_metadata({"shape"}, {shape ? to_string(*shape) : "null"}));
}

/// Starts a list, and returns the builder of its items.
ArrayBuilder& start_list(ArrayBuilder& builder) {
  auto& list = static_cast<arrow::ListBuilder&>(builder);
  check(list.Append());
  return *list.value_builder();
}

Status append_items(ArrayBuilder& items, const Tensor& tensor) {
  if (tensor.size() == 0) return Status::OK();
  const auto* bytes = static_cast<const uint8_t*>(tensor.data());
  if (tensor.dtype() == DType::kBool) {
    return static_cast<arrow::BooleanBuilder&>(items).AppendValues(bytes, tensor.size());
  }
  const auto buffer = arrow::Buffer::Wrap(bytes, tensor.size_bytes());
  const arrow::ArrayData view(items.type(), tensor.size(), {nullptr, buffer}, /*null_count=*/0);
  return items.AppendArraySlice(view, 0, tensor.size());
}

Status append_list(ArrayBuilder& builder, const Tensor& tensor) {
  return append_items(start_list(builder), tensor);
}

Status append_boxes(ArrayBuilder& builder, const Tensor& boxes) {
  ArrayBuilder& lists = start_list(builder);
  for (int64_t at = 0; at < boxes.size(); at += 4)
    ARROW_RETURN_NOT_OK(append_list(lists, Tensor(boxes.dtype(), {4}, &boxes.values<float>()[at])));
  return Status::OK();
}

Status append_labels(ArrayBuilder& builder, const Tensor& indices,
                     std::span<const std::string> labels) {
  auto& names = static_cast<arrow::StringBuilder&>(start_list(builder));
  for (const int64_t index : indices.values<int64_t>()) {
    require(index < std::ssize(labels), "the class {} has no label", index);
    ARROW_RETURN_NOT_OK(names.Append(dataset::to_utf8(labels[index])));
  }
  return Status::OK();
}

}  // namespace

ResultColumns::ResultColumns(const std::vector<RowValue>& values, const PredictOptions& options) {
  for (size_t index = 0; index < values.size(); ++index)
    add_value(values[index], index, options.labels);
  if (options.geometry) add_geometry(values.size());
  fields_.push_back(arrow::field("error", arrow::utf8()));
  schema_ = arrow::schema(fields_);
}

void ResultColumns::add(std::shared_ptr<arrow::Field> field, Append append) {
  fields_.push_back(std::move(field));
  appends_.push_back(std::move(append));
}

void ResultColumns::add_value(const RowValue& value, size_t index,
                              const std::vector<std::string>& labels) {
  const std::shared_ptr<arrow::DataType> element = dataset::arrow_type_of(value.dtype);
  switch (value.form) {
    case Form::kFlatList: return add_flat_list(value, index);
    case Form::kFixedList:
      return add(list_field(value.name, element, value.shape)
                     ->WithType(arrow::fixed_size_list(element, value.shape.value()[0])),
                 [index](ArrayBuilder& builder, const Row& row) {
                   auto& list = static_cast<arrow::FixedSizeListBuilder&>(builder);
                   ARROW_RETURN_NOT_OK(list.Append());
                   return append_items(*list.value_builder(), row.values[index]);
                 });
    case Form::kBoxes:
      return add(arrow::field(value.name, arrow::list(arrow::list(element)),
                              arrow::key_value_metadata({"fields"}, {"left,top,right,bottom"})),
                 [index](ArrayBuilder& builder, const Row& row) {
                   return append_boxes(builder, row.values[index]);
                 });
    case Form::kLabels:
      return add(list_field(value.name, arrow::utf8(), value.shape),
                 [index, labels](ArrayBuilder& builder, const Row& row) {
                   return append_labels(builder, row.values[index], labels);
                 });
    case Form::kBytes:
      return add(arrow::field(value.name, arrow::binary()), [index](ArrayBuilder& builder,
                                                                    const Row& row) {
        const std::span bytes = row.values[index].values<uint8_t>();
        return static_cast<arrow::BinaryBuilder&>(builder).Append(bytes.data(), std::ssize(bytes));
      });
  }
}

void ResultColumns::add_flat_list(const RowValue& value, size_t index) {
  add(list_field(value.name, dataset::arrow_type_of(value.dtype), value.shape),
      [index](ArrayBuilder& builder, const Row& row) {
        return append_list(builder, row.values[index]);
      });
  // A list's length tells one free size, but no more.
  if (value.shape && std::count(value.shape->begin(), value.shape->end(), -1) < 2) return;
  add(list_field(value.name + "_shape", arrow::int64(),
                 Shape{value.shape ? std::ssize(*value.shape) : -1}),
      [index](ArrayBuilder& builder, const Row& row) {
        const Shape& shape = row.values[index].shape();
        return append_list(builder, Tensor(DType::kInt64, {std::ssize(shape)}, shape.data()));
      });
}

void ResultColumns::add_geometry(size_t index) {
  constexpr std::array kNames = {"width", "height", "scale_x", "scale_y", "offset_x", "offset_y"};
  for (size_t field = 0; field < kNames.size(); ++field) {
    const bool whole = field < 2;
    add(arrow::field(std::string("geometry_") + kNames[field],
                     whole ? arrow::int64() : arrow::float64()),
        [=](ArrayBuilder& builder, const Row& row) {
          const double value = row.values[index].values<double>()[field];
          return whole ? static_cast<arrow::Int64Builder&>(builder).Append(std::llround(value))
                       : static_cast<arrow::DoubleBuilder&>(builder).Append(value);
        });
  }
}

arrow::ArrayVector ResultColumns::build(std::span<const Row> rows) const {
  arrow::MemoryPool* pool = arrow::system_memory_pool();
  arrow::ArrayVector columns;
  for (size_t column = 0; column < appends_.size(); ++column) {
    const auto builder = value_of(arrow::MakeBuilder(fields_[column]->type(), pool));
    for (const Row& row : rows) {
      check(row.error.empty() ? appends_[column](*builder, row) : builder->AppendNull());
    }
    columns.push_back(value_of(builder->Finish()));
  }
  arrow::StringBuilder errors(pool);
  for (const Row& row : rows) {
    check(row.error.empty() ? errors.AppendNull() : errors.Append(dataset::to_utf8(row.error)));
  }
  columns.push_back(value_of(errors.Finish()));
  return columns;
}

}  // namespace smalti::job
