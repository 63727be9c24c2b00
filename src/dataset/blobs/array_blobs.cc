#include "dataset/blobs/array_blobs.h"

#include <arrow/array.h>
#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/limits.h"
#include "base/shape.h"
#include "dataset/json.h"
#include "dataset/petastorm/pickle.h"
#include "dataset/schema/columns.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/storage/varint.h"

namespace smalti::dataset {
namespace {

using arrow::Type;
using Array = std::shared_ptr<arrow::Array>;

bool is_list(const arrow::DataType& type) {
  return type.id() == Type::LIST || type.id() == Type::LARGE_LIST ||
         type.id() == Type::FIXED_SIZE_LIST;
}

/// The struct of data and shape that Arrow and Ray use for tensors whose shapes vary.
bool is_shaped_list(const arrow::DataType& type) {
  return type.id() == Type::STRUCT && type.num_fields() == 2 && type.field(0)->name() == "data" &&
         type.field(1)->name() == "shape" && is_list(*type.field(0)->type()) &&
         is_list(*type.field(1)->type()) &&
         arrow::is_integer(type.field(1)->type()->field(0)->type()->id());
}

std::string metadata_of(const arrow::Field& column, const char* key) {
  return column.metadata() ? column.metadata()->Get(key).ValueOr("") : "";
}

Shape sizes_in(const Json& list) {
  Shape shape;
  for (const Json& size : list) {
    shape.push_back(size.is_null() ? kAnySize : std::max(size.get<int64_t>(), kAnySize));
  }
  return shape;
}

/// Some releases of Ray pickle the shape.
Shape ray_shape(const std::string& metadata) {
  if (metadata.starts_with('[')) return sizes_in(parse_json(metadata));
  Pickle pickle(metadata);
  Shape shape;
  for (const Pickle::Value* size : pickle.items(pickle.root())) shape.push_back(size->integer);
  return shape;
}

/// Its name and metadata. One that this process does not know is left in the column's metadata.
std::pair<std::string, std::string> extension_of(const arrow::Field& column) {
  if (column.type()->id() != Type::EXTENSION)
    return {metadata_of(column, "ARROW:extension:name"),
            metadata_of(column, "ARROW:extension:metadata")};
  const auto& extension = static_cast<const arrow::ExtensionType&>(*column.type());
  return {extension.extension_name(), extension.Serialize()};
}

bool is_daft_struct(const arrow::DataType& type) {
  constexpr std::array kNames = {"data", "channel", "height", "width", "mode"};
  return type.id() == Type::STRUCT &&
         std::ranges::equal(type.fields(), kNames, {},
                            [](const auto& field) { return field->name(); }) &&
         is_list(*type.field(0)->type());
}

/// Daft's images of one size are flat lists, and their type has the mode, the height and the width.
bool is_daft_list(const arrow::Field& column) {
  const auto [name, metadata] = extension_of(column);
  return name == "daft.super_extension" &&
         metadata.find("\"FixedShapeImage\"") != std::string::npos;
}

void read_extension(const arrow::Field& column, ArrayLayout& layout) {
  const auto [name, metadata] = extension_of(column);
  if (is_daft_list(column)) {
    const Json type = parse_json(metadata);
    const Json facts = type.value("datatype", type).at("FixedShapeImage");
    layout.shape = sizes_in({facts.at(1), facts.at(2), nullptr});
  } else if (name == "arrow.fixed_shape_tensor" || name == "arrow.variable_shape_tensor") {
    const Json json = metadata.empty() ? Json::object() : parse_json(metadata);
    for (const char* key : {"shape", "uniform_shape"}) {
      if (json.contains(key)) layout.shape = sizes_in(json[key]);
    }
    layout.permutation = json.value("permutation", layout.permutation);
  } else if (name == "ray.data.arrow_tensor" || name == "ray.data.arrow_tensor_v2") {
    layout.shape = ray_shape(metadata);
  } else if (name.starts_with("datasets.features") && name.ends_with("DExtensionType")) {
    layout.shape = sizes_in(parse_json(metadata).at(0));
  } else if (const std::string shape = metadata_of(column, "shape"); shape.starts_with('[')) {
    // As predict writes a model's outputs.
    const Shape sizes = sizes_in(parse_json(shape));
    if (std::ranges::count(sizes, kAnySize) > 1) return;
    layout.shape = sizes;
  } else {
    return;
  }
  layout.is_tensor = true;
}

Range span_of(const arrow::Array& lists, int64_t row) {
  const auto span = [row](const auto& typed) {
    return Range{typed.value_offset(row), typed.value_offset(row) + typed.value_length(row)};
  };
  if (lists.type_id() == Type::LIST) return span(static_cast<const arrow::ListArray&>(lists));
  if (lists.type_id() == Type::LARGE_LIST) {
    return span(static_cast<const arrow::LargeListArray&>(lists));
  }
  return span(static_cast<const arrow::FixedSizeListArray&>(lists));
}

Array storage_of(const Array& array) {
  if (array->type_id() != Type::EXTENSION) return array;
  return static_cast<const arrow::ExtensionArray&>(*array).storage();
}

/// One row of numbers, or of lists nested to any depth, which must be rectangular.
Blob flatten(Array array, int64_t row) {
  Range rows{row, row + 1};
  Shape shape;
  for (;; array = storage_of(arrow::MakeArray(array->data()->child_data.front()))) {
    if (array->null_count() > 0 && array->Slice(rows.begin, rows.size())->null_count() > 0) {
      return {.error = "the array has a null inside it"};
    }
    if (!is_list(*array->type())) break;
    const int64_t length = rows.size() > 0 ? span_of(*array, rows.begin).size() : 0;
    for (int64_t at = rows.begin; at < rows.end; ++at) {
      if (span_of(*array, at).size() != length)
        return {.error = "the array's lists differ in length"};
    }
    const int64_t first = rows.size() > 0 ? span_of(*array, rows.begin).begin : 0;
    rows = {first, first + rows.size() * length};
    shape.push_back(length);
  }
  const std::optional<DType> dtype = element_of(*array->type());
  if (!dtype) fail("expected numbers, but got {}", array->type()->ToString());
  array = array->Slice(rows.begin, rows.size());
  if (dtype == DType::kBool) array = value_of(arrow::compute::Cast(*array, arrow::uint8()));
  const auto width = static_cast<int64_t>(size_of(*dtype));
  const auto* data = array->data()->GetValues<std::byte>(1, array->offset() * width);
  return {.bytes = {data, static_cast<size_t>(rows.size() * width)},
          .owner = array,
          .array = Blob::Array{*dtype, std::move(shape)}};
}

class ArrayBlobs final : public BlobCursor {
 public:
  ArrayBlobs(const Source& source, const ColumnPath& column, arrow::MemoryPool* pool)
      : source_(source),
        cursor_(source.read_columns({column})),
        field_(field_at(source.schema(), column)),
        layout_(array_layout(*field_)),
        pool_(pool) {}

  Blob locate(int64_t row) override {
    constexpr int64_t kRowsAtOnce = 4096;
    if (!values_ || row < first_ || row >= first_ + values_->length()) {
      values_.reset();
      values_ = storage_of(cursor_->at(row, kRowsAtOnce).arrays.front());
      first_ = row;
    }
    try {
      return values_->IsNull(row - first_) ? Blob::null() : blob_at(row - first_);
    } catch (...) {
      rethrow_as_error(fmt::format("{}, column \"{}\"", source_.place_of(row), field_->name()));
    }
  }

 private:
  Blob blob_at(int64_t row) const {
    const arrow::DataType& type = *values_->type();
    if (is_spark_image(type)) return spark_image(row);
    if (is_daft_struct(type)) return daft_image(row);
    if (is_list_of_files(type)) return files_in(row);
    if (type.id() == Type::BINARY) {
      const std::string_view bytes = static_cast<const arrow::BinaryArray&>(*values_).GetView(row);
      return {std::as_bytes(std::span(bytes)), values_};
    }
    Blob blob = flatten(is_shaped_list(type) ? member("data") : values_, row);
    if (!blob.array || !layout_) return blob;
    if (is_shaped_list(type)) {
      Blob sizes = flatten(member("shape"), row);
      if (!sizes.array) return sizes;
      const auto wide = value_of(arrow::compute::Cast(
          *std::static_pointer_cast<const arrow::Array>(sizes.owner), arrow::int64()));
      const auto* first = wide->data()->GetValues<int64_t>(1);
      return shaped(std::move(blob), Shape(first, first + wide->length()));
    }
    const bool is_flat = blob.array->shape.size() == 1;
    return is_flat && layout_->shape ? shaped(std::move(blob), *layout_->shape) : blob;
  }

  Array member(const char* name) const {
    return static_cast<const arrow::StructArray&>(*values_).GetFieldByName(name);
  }

  Blob shaped(Blob flat, const Shape& stored) const {
    const DType dtype = layout_->dtype;
    const auto count = static_cast<int64_t>(flat.bytes.size() / size_of(dtype));
    const std::optional<Shape> shape = shape_for(stored, count);
    if (!shape) {
      return {.error = fmt::format("{} values cannot have the shape {}", count, to_string(stored))};
    }
    flat.array = {dtype, *shape};
    if (layout_->permutation.empty()) return flat;
    auto [blob, out] = new_blob(std::ssize(flat.bytes), pool_);
    copy_transposed(flat.bytes.data(), *shape, size_of(dtype), layout_->permutation, out);
    blob.array = {dtype, {}};
    for (const int64_t axis : layout_->permutation) blob.array->shape.push_back((*shape)[axis]);
    return std::move(blob);
  }

  Blob daft_image(int64_t row) const {
    Blob blob = flatten(member("data"), row);
    if (!blob.array) return blob;
    Shape shape;
    for (const char* name : {"height", "width", "channel"}) {
      const Array size =
          value_of(arrow::compute::Cast(*member(name)->Slice(row, 1), arrow::int64()));
      shape.push_back(size->IsNull(0) ? 0 : *size->data()->GetValues<int64_t>(1));
    }
    if (shape_for(shape, element_count(blob.array->shape)) != shape)
      return {.error = fmt::format("{} bytes are no image of {}", blob.size(), to_string(shape))};
    blob.array->shape = std::move(shape);
    return blob;
  }

  /// One file is a blob like any other. Several have each its length before it.
  Blob files_in(int64_t row) const {
    const auto list =
        std::static_pointer_cast<arrow::BaseListScalar>(value_of(values_->GetScalar(row)))->value;
    const auto joined = std::make_shared<std::string>();
    for (int64_t index = 0; index < list->length(); ++index) {
      std::shared_ptr<arrow::Scalar> item = value_of(list->GetScalar(index));
      if (item->is_valid && item->type->id() == Type::STRUCT)
        item = value_of(static_cast<const arrow::StructScalar&>(*item).field("bytes"));
      const auto* file = dynamic_cast<const arrow::BaseBinaryScalar*>(item.get());
      if (file == nullptr || !file->is_valid)
        return {.error = fmt::format("image {} of the list has no bytes", index)};
      if (list->length() > 1) append_varint(file->view().size(), *joined);
      *joined += file->view();
    }
    Blob blob = {.bytes = std::as_bytes(std::span(*joined)), .owner = joined, .is_alone = true};
    blob.is_list = list->length() != 1;
    if (blob.is_list)
      blob.error = fmt::format("expected one image in the row, but it has {}", list->length());
    return blob;
  }

  /// Spark keeps OpenCV's order of channels, blue first.
  Blob spark_image(int64_t row) const {
    Shape shape;
    for (const char* name : {"height", "width", "nChannels"}) {
      const Array sizes = member(name);
      shape.push_back(sizes->IsNull(row) ? -1 : sizes->data()->GetValues<int32_t>(1)[row]);
    }
    if (std::ranges::min(shape) <= 0) return {.error = "Spark could not decode the image"};
    const std::string_view pixels = static_cast<arrow::BinaryArray&>(*member("data")).GetView(row);
    if (shape[2] > 4 || !shape_for(shape, std::ssize(pixels))) {
      return {.error = fmt::format("{} bytes are no image of {}", pixels.size(), to_string(shape))};
    }
    auto [blob, out] = new_blob(std::ssize(pixels), pool_);
    std::ranges::copy(std::as_bytes(std::span(pixels)), out);
    for (size_t at = 0; shape[2] >= 3 && at < pixels.size(); at += shape[2]) {
      std::swap(out[at], out[at + 2]);
    }
    blob.array = {DType::kUint8, std::move(shape)};
    return std::move(blob);
  }

  const Source& source_;
  std::unique_ptr<ColumnCursor> cursor_;
  std::shared_ptr<arrow::Field> field_;
  std::optional<ArrayLayout> layout_;
  arrow::MemoryPool* pool_;
  int64_t first_ = 0;
  Array values_;
};

}  // namespace

std::optional<Shape> ArrayLayout::logical_shape() const {
  if (!shape || permutation.empty()) return shape;
  Shape logical;
  for (const int64_t axis : permutation) logical.push_back(shape->at(axis));
  return logical;
}

std::optional<ArrayLayout> array_layout(const arrow::Field& column) {
  const arrow::DataType* type = &plain_type(*column.type());
  const arrow::DataType* sizes = is_shaped_list(*type) ? type->field(1)->type().get() : nullptr;
  if (sizes != nullptr) type = type->field(0)->type().get();
  Shape shape;
  const auto length_of = [](const arrow::DataType& list) -> int64_t {
    const bool is_fixed = list.id() == Type::FIXED_SIZE_LIST;
    return is_fixed ? static_cast<const arrow::FixedSizeListType&>(list).list_size() : kAnySize;
  };
  for (; is_list(*type); type = &plain_type(*type->field(0)->type())) {
    shape.push_back(length_of(*type));
  }
  const std::optional<DType> dtype = element_of(*type);
  if (!dtype || shape.empty()) return std::nullopt;

  ArrayLayout layout{*dtype, shape, {}, std::ranges::count(shape, kAnySize) == 0};
  if (sizes != nullptr) {
    const int64_t axes = length_of(*sizes);
    check_limit(Limit::kNesting, axes, "the tensor's shape");
    layout = {*dtype, axes < 0 ? std::nullopt : std::optional(Shape(axes, kAnySize)), {}, true};
  }
  try {
    read_extension(column, layout);
    std::vector<int64_t> axes(layout.shape.value_or(Shape{}).size());
    std::iota(axes.begin(), axes.end(), 0);
    require(layout.permutation.empty() || std::ranges::is_permutation(layout.permutation, axes),
            "its permutation does not fit its shape");
  } catch (...) {
    rethrow_as_error(fmt::format("the tensor type of column \"{}\"", column.name()));
  }
  return layout;
}

bool is_daft_image(const arrow::Field& column) {
  return is_daft_struct(plain_type(*column.type())) || is_daft_list(column);
}

std::vector<Blob> items_of(const Blob& cell) {
  if (!cell.is_list) return {cell};
  std::vector<Blob> items;
  for (std::string_view left = cell.text(); !left.empty();
       left.remove_prefix(items.back().size())) {
    const int64_t length = take_varint(left);
    items.push_back({std::as_bytes(std::span(left)).first(length), cell.owner});
  }
  return items;
}

std::unique_ptr<BlobCursor> array_blobs(const Source& source, const ColumnPath& column,
                                        arrow::MemoryPool* pool) {
  return std::make_unique<ArrayBlobs>(source, column, pool);
}

std::optional<Shape> shape_for(Shape shape, int64_t count) {
  const auto free = std::ranges::find(shape, kAnySize);
  if (free != shape.end()) *free = 1;
  int64_t known = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(known, size, &known)) return std::nullopt;
  }
  if (free != shape.end() && known > 0) {
    *free = count / known;
    known *= *free;
  }
  return known == count ? std::optional(shape) : std::nullopt;
}

void copy_transposed(const std::byte* from, const Shape& shape, size_t element_bytes,
                     const std::vector<int64_t>& order, std::byte* to) {
  require(order.size() == shape.size(), "expected {} axes, but got {}", order.size(), shape.size());
  Shape steps(shape.size(), static_cast<int64_t>(element_bytes));
  for (size_t axis = shape.size(); axis-- > 1;) steps[axis - 1] = steps[axis] * shape[axis];
  Shape index(shape.size(), 0);
  for (int64_t left = element_count(shape); left > 0; --left) {
    to = std::copy_n(from, element_bytes, to);
    for (size_t place = order.size(); place-- > 0;) {
      const int64_t axis = order[place];
      if (++index[axis] < shape[axis]) {
        from += steps[axis];
        break;
      }
      from -= steps[axis] * (std::exchange(index[axis], 0) - 1);
    }
  }
}

}  // namespace smalti::dataset
