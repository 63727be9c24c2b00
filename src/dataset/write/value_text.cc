#include "dataset/write/value_text.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/base64.h>
#include <arrow/util/float16.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

using arrow::Type;

/// One value, beneath any dictionary or extension.
struct Item {
  Item(const arrow::Array& outer, int64_t outer_row) : array(&outer), row(outer_row) {
    while (!is_null()) {
      if (id() == Type::EXTENSION) {
        array = as<arrow::ExtensionArray>().storage().get();
      } else if (id() == Type::DICTIONARY) {
        row = as<arrow::DictionaryArray>().GetValueIndex(row);
        array = as<arrow::DictionaryArray>().dictionary().get();
      } else {
        break;
      }
    }
  }

  Type::type id() const { return array->type_id(); }
  bool is_null() const { return array->IsNull(row); }
  template <class Array>
  const Array& as() const {
    return static_cast<const Array&>(*array);
  }
  template <class T>
  T number() const {
    return array->data()->GetValues<T>(1)[row];
  }

  const arrow::Array* array;
  int64_t row;
};

enum class Written { kNothing, kNumber, kNonFinite };

/// Floats get the fewest digits that read back as the same value.
template <class T>
Written append_digits(T number, std::string& out) {
  std::array<char, 32> digits;
  const std::string_view text(digits.data(),
                              std::to_chars(digits.begin(), digits.end(), number).ptr);
  out += text;
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(number)) return Written::kNonFinite;
    if (text.find_first_of(".e") == std::string_view::npos) out += ".0";
  }
  return Written::kNumber;
}

/// Appends a number or a boolean, and nothing for any other type.
Written append_number(const Item& value, std::string& out) {
  switch (value.id()) {
    case Type::BOOL:
      out += value.as<arrow::BooleanArray>().Value(value.row) ? "true" : "false";
      return Written::kNumber;
    case Type::INT8: return append_digits(value.number<int8_t>(), out);
    case Type::INT16: return append_digits(value.number<int16_t>(), out);
    case Type::INT32: return append_digits(value.number<int32_t>(), out);
    case Type::INT64: return append_digits(value.number<int64_t>(), out);
    case Type::UINT8: return append_digits(value.number<uint8_t>(), out);
    case Type::UINT16: return append_digits(value.number<uint16_t>(), out);
    case Type::UINT32: return append_digits(value.number<uint32_t>(), out);
    case Type::UINT64: return append_digits(value.number<uint64_t>(), out);
    case Type::HALF_FLOAT:
      return append_digits(arrow::util::Float16::FromBits(value.number<uint16_t>()).ToFloat(), out);
    case Type::FLOAT: return append_digits(value.number<float>(), out);
    case Type::DOUBLE: return append_digits(value.number<double>(), out);
    default: return Written::kNothing;
  }
}

/// For a value that is neither a number nor nested.
std::string text_of(const Item& value) {
  const auto scalar = value_of(value.array->GetScalar(value.row));
  const auto* bytes = dynamic_cast<const arrow::BaseBinaryScalar*>(scalar.get());
  if (bytes == nullptr) return scalar->ToString();
  const bool is_text = arrow::is_string(value.id()) || value.id() == Type::STRING_VIEW;
  return is_text ? std::string(bytes->view()) : arrow::util::base64_encode(bytes->view());
}

void append_nested(const Item& value, std::string& out) {
  if (value.id() == Type::STRUCT) {
    const auto& parent = value.as<arrow::StructArray>();
    out += '{';
    for (int child = 0; child < parent.num_fields(); ++child) {
      if (child > 0) out += ',';
      append_json(parent.type()->field(child)->name(), out);
      out += ':';
      append_json(*parent.field(child), value.row, out);
    }
    out += '}';
    return;
  }
  // Parquet has no unions, so the rest are lists of some kind.
  const auto scalar = value_of(value.array->GetScalar(value.row));
  const arrow::Array& items = *dynamic_cast<const arrow::BaseListScalar&>(*scalar).value;
  out += '[';
  for (int64_t item = 0; item < items.length(); ++item) {
    if (item > 0) out += ',';
    append_json(items, item, out);
  }
  out += ']';
}

bool could_be_formula(std::string_view text) {
  // The last four are the full-width forms, which East Asian spreadsheets accept too.
  constexpr std::array kStarts = {"=",  "+",      "-",      "@",      "\t",    "\r",
                                  "\n", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"};
  text.remove_prefix(std::min(text.find_first_not_of(std::string_view(" \0", 2)), text.size()));
  return std::any_of(kStarts.begin(), kStarts.end(),
                     [&](const char* start) { return text.starts_with(start); });
}

}  // namespace

void append_json(std::string_view text, std::string& out) { out += json_string(to_utf8(text)); }

void append_json(const arrow::Array& array, int64_t row, std::string& out) {
  const Item value(array, row);
  const size_t start = out.size();
  const Written written = value.is_null() ? Written::kNonFinite : append_number(value, out);
  if (written == Written::kNumber) return;
  if (written == Written::kNonFinite) {
    out.resize(start);
    out += "null";
  } else if (arrow::is_nested(value.id())) {
    append_nested(value, out);
  } else {
    append_json(text_of(value), out);
  }
}

void append_csv(std::string_view text, std::string& out) {
  // Text that starts with the mark gets one too, so that dropping the first always undoes this.
  out += could_be_formula(text) || text.starts_with('\'') ? "\"'" : "\"";
  for (const char c : to_utf8(text)) out.append(c == '"' ? 2 : 1, c);
  out += '"';
}

void append_csv(const arrow::Array& array, int64_t row, std::string& out) {
  const Item value(array, row);
  if (value.is_null()) return;
  std::string text;
  const Written written = append_number(value, text);
  if (written == Written::kNumber) {
    out += text;
  } else if (arrow::is_decimal(value.id())) {
    out += text_of(value);
  } else {
    if (arrow::is_nested(value.id())) append_nested(value, text);
    append_csv(text.empty() ? text_of(value) : text, out);
  }
}

}  // namespace smalti::dataset
