#include "dataset/petastorm/petastorm.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/fail.h"
#include "dataset/json.h"
#include "dataset/petastorm/pickle.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

using Value = Pickle::Value;
using Items = std::span<const Value* const>;

/// Reads objects in whichever way a Python version or PySpark has spelled them.
class Objects : public Pickle {
 public:
  using Pickle::Pickle;

  /// Without its module, as Petastorm's has had several names.
  std::string name_of(const Value& global) {
    const std::string& full = text(global);
    return full.substr(full.rfind(' ') + 1);
  }

  std::string class_of(const Value& object) {
    require(object.kind == Value::kObject,
            "the pickle has some other value where an object should be");
    const std::string maker = name_of(*object.maker);
    const bool is_wrapped = maker == "_reconstructor" || maker == "_restore";
    return is_wrapped ? name_of(item(*object.arguments, 0)) : maker;
  }

  const Value& item(const Value& list, size_t index) {
    require(index < list.items.size(), "a tuple in the pickle has only {} items",
            list.items.size());
    return *list.items[index];
  }

  /// A named tuple's values.
  const Value& tuple_of(const Value& object) {
    const std::string name = class_of(object);
    return name != name_of(*object.maker) ? item(*object.arguments, 2) : *object.arguments;
  }

  /// Of a dict, an OrderedDict or a defaultdict.
  std::vector<std::pair<const Value*, const Value*>> pairs_of(const Value& dict) {
    std::vector<std::pair<const Value*, const Value*>> pairs;
    if (dict.kind == Value::kObject && !dict.arguments->items.empty()) {
      for (const Value* pair : items(item(*dict.arguments, 0))) {
        pairs.emplace_back(&item(*pair, 0), &item(*pair, 1));
      }
    }
    const Items flat = items(dict);
    for (size_t at = 0; at + 1 < flat.size(); at += 2) pairs.emplace_back(flat[at], flat[at + 1]);
    return pairs;
  }

  const Value& attribute(const Value& object, std::string_view name) {
    if (object.state != nullptr) {
      for (const auto& [key, value] : pairs_of(*object.state)) {
        if (key->text == name) return *value;
      }
    }
    fail("the pickled {} has no {}", class_of(object), name);
  }

  /// The integers in a set, which old protocols spell as a call on a list.
  Json integers_in(const Value& set) {
    const bool is_call = set.kind == Value::kObject && !set.arguments->items.empty();
    Json integers = Json::array();
    for (const Value* member : items(is_call ? item(*set.arguments, 0) : set)) {
      integers.push_back(member->integer);
    }
    return integers;
  }
};

std::string dtype_of(const std::string& name) {
  if (name == "string_" || name == "bytes_") return "bytes";
  if (name == "unicode_" || name == "str_" || name == "unicode") return "str";
  if (name == "bool_") return "bool";
  if (name == "Decimal") return "decimal";
  if (name == "int" || name == "long" || name == "longlong") return "int64";
  return name == "float" ? "float64" : name;
}

void read_codec(Objects& objects, const Value& codec, Json& field) {
  const std::string name = objects.class_of(codec);
  field["codec_class"] = name;
  if (name == "NdarrayCodec") field["codec"] = "ndarray";
  if (name == "CompressedNdarrayCodec") field["codec"] = "compressed_ndarray";
  if (name != "CompressedImageCodec") return;
  std::string format = lower_case(objects.text(objects.attribute(codec, "_image_codec")));
  if (format.starts_with('.')) format.erase(0, 1);
  if (format == "jpg") format = "jpeg";
  field["codec"] = format == "png" || format == "jpeg" || format == "webp" ? format : "image";
  field["quality"] = std::clamp<int64_t>(objects.attribute(codec, "_quality").integer, 1, 100);
}

Json read_field(Objects& objects, const Value& object) {
  const Value& values = objects.tuple_of(object);
  const Value& shape = objects.item(values, 2);
  Json field = {{"name", objects.text(objects.item(values, 0))},
                {"dtype", dtype_of(objects.name_of(objects.item(values, 1)))},
                {"shape", shape.kind == Value::kNone ? Json() : Json::array()},
                {"codec", nullptr},
                {"codec_class", nullptr},
                {"nullable", objects.item(values, 4).integer != 0}};
  for (const Value* size : objects.items(shape)) {
    field["shape"].push_back(size->integer > 0 ? Json(size->integer) : Json());
  }
  if (const Value& codec = objects.item(values, 3); codec.kind != Value::kNone) {
    read_codec(objects, codec, field);
  }
  return field;
}

Json read_unischema(std::string_view pickle) {
  Objects objects(pickle);
  Json fields = Json::array();
  for (const auto& [name, field] : objects.pairs_of(objects.attribute(objects.root(), "_fields"))) {
    fields.push_back(read_field(objects, *field));
  }
  return {{"name", objects.text(objects.attribute(objects.root(), "_name"))}, {"fields", fields}};
}

template <class T>
T from_bytes(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

/// NumPy pickles a scalar as its dtype's code, such as "i8" or "U11", and its bytes.
Json numpy_scalar(std::string_view code, std::string_view bytes) {
  if (code.starts_with('U')) {
    std::string text;
    for (; bytes.size() >= 4; bytes.remove_prefix(4))
      append_utf8(from_bytes<char32_t>(bytes), text);
    return text;
  }
  if (code == "f4") return from_bytes<float>(bytes);
  if (code == "f8") return from_bytes<double>(bytes);
  if (code.starts_with('u') || code.starts_with('b')) return from_bytes<uint64_t>(bytes);
  if (!code.starts_with('i') || bytes.empty() || bytes.size() > 8) return bytes;
  const auto spare = static_cast<int>(64 - 8 * bytes.size());
  return static_cast<int64_t>(from_bytes<uint64_t>(bytes) << spare) >> spare;
}

Json read_key(Objects& objects, const Value& key) {
  if (key.kind == Value::kBool || key.kind == Value::kInteger) return key.integer;
  if (key.kind == Value::kFloat) return key.real;
  if (key.kind == Value::kText) return objects.text(key);
  const std::string maker = objects.class_of(key);
  const Value& first = objects.item(*key.arguments, 0);
  if (maker != "scalar") return objects.text(first);  // a Decimal
  require(first.kind == Value::kObject, "a NumPy scalar in the pickle has no dtype");
  return numpy_scalar(objects.text(objects.item(*first.arguments, 0)),
                      objects.text(objects.item(*key.arguments, 1)));
}

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Writes protocol 2, with none of the modules that Petastorm's loader refuses.
class Pickler {
 public:
  void text(std::string_view value) {
    number('X', value.size());
    out_ += value;
  }
  void integer(int64_t value) { number('J', value); }
  void global(std::string_view module, std::string_view name) {
    out_ += fmt::format("c{}\n{}\n", module, name);
  }
  void codes(std::string_view opcodes) { out_ += opcodes; }
  /// An instance with no arguments.
  void object(std::string_view module, std::string_view name) {
    global(module, name);
    codes(")\x81");
  }
  void number(char opcode, uint64_t value) {
    out_ += opcode;
    for (int shift = 0; shift < 32; shift += 8) out_ += static_cast<char>(value >> shift);
  }
  std::string finish() { return out_ + '.'; }

 private:
  std::string out_ = "\x80\x02";
};

/// Petastorm's rows are named tuples.
bool is_attribute_name(const std::string& name) {
  constexpr std::string_view kPythonKeywords =
      " False None True and as assert async await break class continue def del elif else except "
      "finally for from global if import in is lambda nonlocal not or pass raise return try while "
      "with yield ";
  const auto is_letter = [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; };
  const auto fits = [&](char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '_'; };
  return !name.empty() && is_letter(name.front()) && std::ranges::all_of(name, fits) &&
         kPythonKeywords.find(' ' + name + ' ') == std::string_view::npos;
}

void pickle_field(const Field& field, Pickler& out) {
  out.global("petastorm.unischema", "UnischemaField");
  out.codes("(");
  out.text(field.name);
  if (field.dtype.starts_with("decimal")) {
    out.global("decimal", "Decimal");
  } else {
    const bool is_builtin = field.dtype == "str" || field.dtype == "bytes" || field.dtype == "bool";
    out.global("numpy", field.dtype + (is_builtin ? "_" : ""));
  }
  out.codes("(");
  for (const int64_t size : field.shape.value_or(Shape{})) {
    size == kAnySize ? out.codes("N") : out.integer(size);
  }
  out.codes("t");
  switch (field.kind()) {
    case Field::Kind::kNpy: out.object("petastorm.codecs", "NdarrayCodec"); break;
    case Field::Kind::kNpz: out.object("petastorm.codecs", "CompressedNdarrayCodec"); break;
    case Field::Kind::kImage:
      out.object("petastorm.codecs", "CompressedImageCodec");
      out.codes("}(");
      out.text("_image_codec");
      out.text(field.codec == "image" ? ".png" : '.' + field.codec);
      out.text("_quality");
      out.integer(field.quality);
      out.codes("ub");
      break;
    default: out.codes("N");  // a ScalarCodec would make readers import PySpark
  }
  out.codes(field.nullable ? "\x88t\x81" : "\x89t\x81");
}

}  // namespace

std::string unischema_to_json(std::string_view pickle) { return dump(read_unischema(pickle)); }

std::vector<Field> fields_of_unischema(std::string_view pickle) {
  Json fields = read_unischema(pickle).at("fields");
  for (Json& field : fields) {
    const Json& codec = field["codec_class"];
    const bool is_strange_image =
        codec == "CompressedImageCodec" && field["dtype"] != "uint8" && field["dtype"] != "uint16";
    if (is_strange_image ||
        (field["codec"].is_null() && !codec.is_null() && codec != "ScalarCodec")) {
      field.update({{"dtype", "bytes"}, {"shape", Json::array()}, {"codec", nullptr}});
    }
  }
  return fields_from_json(dump(fields));
}

std::string indexes_to_json(std::string_view pickle) {
  Objects objects(pickle);
  Json indexes = Json::object();
  for (const auto& [name, indexer] : objects.pairs_of(objects.root())) {
    const Value& data = objects.attribute(*indexer, "_index_data");
    const bool by_value = objects.class_of(*indexer) != "FieldNotNullIndexer";
    Json groups = by_value ? Json::array() : objects.integers_in(data);
    if (by_value) {
      for (const auto& [key, set] : objects.pairs_of(data)) {
        groups.push_back(Json::array({read_key(objects, *key), objects.integers_in(*set)}));
      }
    }
    indexes[objects.text(*name)] = {
        {"column", objects.text(objects.attribute(*indexer, "_column_name"))},
        {"by_value", by_value},
        {"groups", std::move(groups)}};
  }
  return dump(indexes);
}

std::string pickle_unischema(const std::vector<Field>& fields) {
  Pickler out;
  out.object("petastorm.unischema", "Unischema");
  out.codes("}(");
  out.text("_name");
  out.text("SmaltiSchema");
  out.text("_fields");
  out.global("collections", "OrderedDict");
  out.codes(")R(");
  std::vector<std::string> names;
  for (const Field& field : fields) {
    const bool has_form =
        field.dtype != "object" && field.shape && (!field.codec.empty() || field.shape == Shape{});
    if (!has_form || !is_attribute_name(field.name)) continue;
    out.text(field.name);
    pickle_field(field, out);
    out.number('r', names.size());
    names.push_back(field.name);
  }
  out.codes("u");
  for (size_t index = 0; index < names.size(); ++index) {
    if (names[index] == "fields") continue;  // a property of the class
    out.text(names[index]);
    out.number('j', index);
  }
  out.codes("ub");
  return out.finish();
}

}  // namespace smalti::dataset
