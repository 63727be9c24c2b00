#include "dataset/schema/field.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "dataset/json.h"

namespace smalti::dataset {
namespace {

using Kind = Field::Kind;

void check_image(const Field& field) {
  const Shape& shape = field.shape.value_or(Shape{kAnySize, kAnySize});
  // Only TIFF has the wider samples.
  const bool is_wide =
      field.codec == "image" && (field.dtype == "int32" || field.dtype == "float32");
  require((field.dtype == "uint8" || field.dtype == "uint16" || is_wide) &&
              (shape.size() == 2 || (shape.size() == 3 && shape[2] <= 4)),
          "an image is uint8 or uint16, of (height, width) or (height, width, 1 to 4), but got {}",
          describe(field));
  require(field.quality >= 1 && field.quality <= 100, "the quality must be 1 to 100, but is {}",
          field.quality);
}

Field field_from(const Json& json) {
  Field field{json.at("name"), json.at("dtype"), std::nullopt};
  try {
    if (const Json& shape = json.at("shape"); !shape.is_null()) {
      check_limit(Limit::kNesting, std::ssize(shape), "the shape");
      field.shape.emplace();
      for (const Json& size : shape) {
        require(size.is_null() || (size.is_number_unsigned() && size.get<int64_t>() >= 0),
                "a size is a whole number of 0 or more, or None");
        field.shape->push_back(size.is_null() ? kAnySize : size.get<int64_t>());
      }
    }
    if (!json.at("codec").is_null()) field.codec = json.at("codec");
    field.nullable = json.at("nullable");
    field.quality = json.value("quality", field.quality);
    field.classes = json.value("classes", field.classes);
    if (field.kind() == Kind::kImage) check_image(field);
  } catch (const Error&) {
    rethrow_at(fmt::format("field \"{}\"", field.name));
  }
  return field;
}

}  // namespace

Kind Field::kind() const {
  if (codec.empty()) return dtype == "bytes" && shape == Shape{} ? Kind::kBytes : Kind::kPlain;
  if (codec == "image" || is_list_of_images() || codec == "png" || codec == "jpeg" ||
      codec == "webp")
    return Kind::kImage;
  if (codec == "ndarray") return Kind::kNpy;
  if (codec == "compressed_ndarray") return Kind::kNpz;
  require(codec == "list",
          "expected the codec png, jpeg, webp, image, ndarray, compressed_ndarray or list, but got "
          "\"{}\"",
          codec);
  return Kind::kList;
}

bool Field::is_fixed() const {
  return !codec.empty() && !is_list_of_images() && element() && shape &&
         std::ranges::count(*shape, kAnySize) == 0;
}

void Field::check_value(std::string_view element_type, const Shape& sizes) const {
  const auto fits = [](int64_t wanted, int64_t got) { return wanted == kAnySize || wanted == got; };
  if (dtype == element_type && (!shape || std::ranges::equal(*shape, sizes, fits))) return;
  fail("expected {}, but got {}", describe(*this),
       describe(Field{{}, std::string(element_type), sizes}));
}

std::string describe(const Field& field) {
  if (!field.shape) return field.dtype + "[...]";
  std::vector<std::string> sizes;
  for (const int64_t size : *field.shape) {
    sizes.push_back(size == kAnySize ? "?" : fmt::to_string(size));
  }
  return sizes.empty() ? field.dtype : fmt::format("{}[{}]", field.dtype, fmt::join(sizes, ","));
}

std::string to_json(const std::vector<Field>& fields) {
  Json list = Json::array();
  for (const Field& field : fields) {
    Json shape = field.shape ? Json::array() : Json();
    for (const int64_t size : field.shape.value_or(Shape{})) {
      shape.push_back(size == kAnySize ? Json() : Json(size));
    }
    list.push_back({{"name", field.name},
                    {"dtype", field.dtype},
                    {"shape", shape},
                    {"codec", field.codec.empty() ? Json() : Json(field.codec)},
                    {"nullable", field.nullable},
                    {"quality", field.quality},
                    {"classes", field.classes}});
  }
  return list.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::vector<Field> fields_from_json(std::string_view json) {
  try {
    std::vector<Field> fields;
    for (const auto& field : parse_json(json)) fields.push_back(field_from(field));
    return fields;
  } catch (const Json::exception& error) {
    fail("the schema is malformed: {}", error.what());
  }
}

}  // namespace smalti::dataset
