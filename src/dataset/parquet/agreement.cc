#include "dataset/parquet/agreement.h"

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>

#include "base/fail.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
namespace {

constexpr const char* kHuggingFaceKey = "huggingface";

/// Without the forms that only say how Arrow held the values in memory.
std::shared_ptr<arrow::Field> as_stored(const std::shared_ptr<arrow::Field>& field) {
  const arrow::DataType& type = *field->type();
  arrow::FieldVector children = type.fields();
  std::ranges::transform(children, children.begin(), as_stored);
  switch (type.id()) {
    case arrow::Type::DICTIONARY:
      return as_stored(
          field->WithType(static_cast<const arrow::DictionaryType&>(type).value_type()));
    case arrow::Type::STRING_VIEW: return field->WithType(arrow::utf8());
    case arrow::Type::BINARY_VIEW: return field->WithType(arrow::binary());
    case arrow::Type::STRUCT: return field->WithType(arrow::struct_(children));
    case arrow::Type::LIST: return field->WithType(arrow::list(children[0]));
    case arrow::Type::LARGE_LIST: return field->WithType(arrow::large_list(children[0]));
    default: return field;
  }
}

Json features_in(const arrow::Schema& schema) {
  try {
    const std::string text =
        schema.metadata() ? schema.metadata()->Get(kHuggingFaceKey).ValueOr("") : "";
    return text.empty() ? Json() : parse_json(text).at("info").at("features");
  } catch (const Json::exception&) {
    return {};  // they are hints, and the columns can be read without them
  }
}

/// Of a feature, and of all those inside it.
std::string class_names_in(const Json& feature) {
  if (feature.contains("names") && feature["names"].is_array()) return feature["names"].dump();
  std::string names;
  for (size_t index = 0; feature.is_structured() && index < feature.size(); ++index) {
    names += class_names_in(*std::next(feature.begin(), static_cast<int64_t>(index)));
  }
  return names;
}

}  // namespace

void Agreement::add(const std::string& file, const arrow::Schema& schema,
                    const std::vector<Field>& declared) {
  const Json features = features_in(schema);
  for (const auto& column : schema.fields()) {
    const std::string& name = column->name();
    if (column->type()->id() == arrow::Type::NA) continue;
    const auto field = std::ranges::find(declared, name, &Field::name);
    std::string classes;
    if (features.contains(name)) {
      classes = class_names_in(features[name]);
      if (!features_.contains(name)) features_[name] = features[name];
    }
    if (field != declared.end() && !field->classes.empty()) classes = Json(field->classes).dump();
    agree(name, "class names", {file, classes});
    for (const char* key : {"shape", "ARROW:extension:name", "ARROW:extension:metadata"}) {
      agree(name, key,
            {file, column->HasMetadata() ? column->metadata()->Get(key).ValueOr("") : ""});
    }
  }
  for (const Field& field : declared) declare(file, field);
  unify(schema);
}

void Agreement::agree(const std::string& column, const char* what, const Claim& claim) {
  const Claim& first = claims_.try_emplace({column, what}, claim).first->second;
  if (first.value == claim.value || std::ranges::count(stated_, column, &Field::name) > 0) return;
  const auto briefly = [](const std::string& value) {
    constexpr size_t kShown = 60;
    return value.empty() ? "none" : value.substr(0, kShown) + (value.size() > kShown ? "..." : "");
  };
  fail(
      "column \"{}\" has the {} {} here, but {} in {}; open the files apart, or say what the "
      "column "
      "holds with schema= in Python",
      column, what, briefly(claim.value), briefly(first.value), first.file);
}

void Agreement::declare(const std::string& file, const Field& field) {
  // Arrow's types decide what plain columns are.
  if (field.kind() != Field::Kind::kPlain) {
    const bool is_array = field.kind() == Field::Kind::kNpy || field.kind() == Field::Kind::kNpz;
    Field form = {.dtype = field.dtype, .shape = field.shape};
    const size_t free_axes = !form.shape ? 0
                             : is_array  ? form.shape->size()
                                         : std::min<size_t>(form.shape->size(), 2);
    if (form.shape) std::fill_n(form.shape->begin(), free_axes, kAnySize);
    const char* kind = is_array ? "array" : field.kind() == Field::Kind::kImage ? "image" : "cell";
    agree(field.name, "form", {file, fmt::format("{} {}", kind, describe(form))});
  }
  const auto known = std::ranges::find(declared_, field.name, &Field::name);
  if (known == declared_.end()) return declared_.push_back(field);
  known->nullable |= field.nullable;
  if (known->kind() == Field::Kind::kImage && known->codec != field.codec) known->codec = "image";
  if (known->kind() == Field::Kind::kPlain &&
      (known->dtype != field.dtype || field.kind() != Field::Kind::kPlain)) {
    known->dtype = "object";  // so that no file's values are cast to another file's type
  }
  for (size_t axis = 0;
       known->shape && field.shape && axis < std::min(known->shape->size(), field.shape->size());
       ++axis) {
    if ((*known->shape)[axis] != (*field.shape)[axis]) (*known->shape)[axis] = kAnySize;
  }
}

void Agreement::unify(const arrow::Schema& schema) {
  if (schema_ && schema_->Equals(schema)) return;
  auto other = std::make_shared<arrow::Schema>(schema);
  for (int index = 0; schema_ && index < other->num_fields(); ++index) {
    const int known = schema_->GetFieldIndex(other->field(index)->name());
    if (known < 0 || schema_->field(known)->type()->Equals(other->field(index)->type())) continue;
    schema_ = value_of(schema_->SetField(known, as_stored(schema_->field(known))));
    other = value_of(other->SetField(index, as_stored(other->field(index))));
  }
  // Unifying a schema with itself refuses repeated names.
  schema_ = value_of(arrow::UnifySchemas({schema_ ? schema_ : other, other},
                                         arrow::Field::MergeOptions::Permissive()));
}

std::shared_ptr<arrow::Schema> Agreement::schema() const {
  if (features_.empty() || features_ == features_in(*schema_)) return schema_;
  const auto pairs = schema_->metadata() ? schema_->metadata()->Copy()
                                         : std::make_shared<arrow::KeyValueMetadata>();
  check(pairs->Set(kHuggingFaceKey, Json{{"info", {{"features", features_}}}}.dump()));
  return schema_->WithMetadata(pairs);
}

}  // namespace smalti::dataset
