#include "import/onnx/tensors.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "base/shape.h"
#include "graph/element_types.h"

namespace smalti::import::onnx {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "ONNX stores elements little-endian");

struct TensorReader::Fields {
  Shape shape;
  /// Elements as they lie in memory, within the model's file.
  std::string_view raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  /// All other types, one element an entry.
  std::vector<int64_t> integers;
  bool is_external = false;
  std::map<std::string, std::string> external;
};

namespace {

std::optional<size_t> byte_count(const std::map<std::string, std::string>& entries,
                                 const std::string& key) {
  const auto found = entries.find(key);
  if (found == entries.end()) return std::nullopt;
  const std::string_view text = found->second;
  size_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  require(error == std::errc() && end == text.end(), "its {} \"{}\" is not a number", key, text);
  return value;
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

Dimension read_dimension(Message message) {
  Dimension dimension;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1):
        // Some exporters write -1 for a free axis.
        if (const int64_t size = message.get_int64(); size >= 0) dimension.size = size;
        break;
      case bytes(2): dimension.name = read_text(message); break;
      default: message.skip();
    }
  }
  return dimension;
}

}  // namespace

std::optional<DType> TensorReader::dtype_for(int64_t code) {
  const std::string name = graph::element_type_name(code);
  const std::optional<DType> dtype = dtype_named(name);
  if (!dtype) model_.lacks.insert("the element type " + name);
  guessed_ = guessed_ || !dtype;
  return dtype;
}

TensorReader::Named TensorReader::read_tensor(Message message) {
  std::string name;
  int64_t type_code = 0;
  Fields fields;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1):
      case bytes(1): read_repeated(message, fields.shape); break;
      case varint(2): type_code = message.get_int64(); break;
      case fixed32(4):
      case bytes(4): read_repeated(message, fields.floats); break;
      case varint(5):
      case bytes(5):
      case varint(7):
      case bytes(7):
      case varint(11):
      case bytes(11): read_repeated(message, fields.integers); break;
      case bytes(8): name = read_text(message); break;
      case bytes(9): fields.raw = read_bytes(message); break;
      case fixed64(10):
      case bytes(10): read_repeated(message, fields.doubles); break;
      case bytes(13): fields.external.insert(read_entry(message.get_message())); break;
      case varint(14): fields.is_external = message.get_int64() == 1; break;
      default: message.skip();
    }
  }
  const std::optional<DType> dtype = dtype_for(type_code);
  if (!dtype) return {name, graph::make_constant(Tensor())};
  try {
    graph::ConstantPtr constant = make_constant(fields, *dtype);
    model_.info.parameters += element_count(fields.shape);
    return {name, constant};
  } catch (const Error&) {
    rethrow_at(fmt::format("the tensor \"{}\"", name));
  }
}

graph::ConstantPtr TensorReader::make_constant(const Fields& fields, DType dtype) {
  const size_t needed = checked_bytes(dtype, fields.shape);
  const auto require_bytes = [&](size_t present) {
    if (present == needed) return;
    fail("{} needs {} bytes, but has {}", describe(dtype, fields.shape), needed, present);
  };

  std::shared_ptr<const MappedFile> file = model_.files[0];
  std::string_view raw = fields.raw;
  if (fields.is_external) {
    const auto location = fields.external.find("location");
    require(location != fields.external.end(), "its external data has no location");
    file = open_external(location->second);
    const size_t offset = byte_count(fields.external, "offset").value_or(0);
    raw = file->bytes().substr(std::min(offset, file->bytes().size()),
                               byte_count(fields.external, "length").value_or(needed));
  }
  if (fields.is_external || !raw.empty()) {
    require_bytes(raw.size());
    return std::make_shared<graph::Constant>(dtype, fields.shape, file, raw);
  }

  const auto from_list = [&](const auto& list) {
    require_bytes(list.size() * size_of(dtype));
    Tensor tensor(dtype, fields.shape);
    const size_t size = size_of(dtype);
    for (size_t i = 0; i < list.size(); ++i) {
      std::memcpy(static_cast<std::byte*>(tensor.data()) + i * size, &list[i], size);
    }
    return graph::make_constant(std::move(tensor));
  };
  if (dtype == DType::kFloat32) return from_list(fields.floats);
  return dtype == DType::kFloat64 ? from_list(fields.doubles) : from_list(fields.integers);
}

std::shared_ptr<const MappedFile> TensorReader::open_external(const std::string& location) {
  require(path_.has_value(), "its data is in \"{}\", so the model must be loaded by its path",
          location);
  const auto require_inside = [&](bool inside) {
    require(inside, "its external data \"{}\" lies outside the model's folder", location);
  };
  const fs::path relative = utf8_path(location).lexically_normal();
  require_inside(!relative.empty() && !relative.has_root_path() && *relative.begin() != "..");
  if (const auto known = external_.find(relative); known != external_.end()) return known->second;

  const fs::path folder = fs::absolute(*path_).parent_path();
  const fs::path target = real_path(folder / relative);
  // In a Hugging Face cache, the model and its data are both links into one other folder.
  require_inside(lies_within(target, real_path(folder)) ||
                 lies_within(target, real_path(*path_).parent_path()));

  model_.files.push_back(std::make_shared<MappedFile>(target));
  return external_[relative] = model_.files.back();
}

void TensorReader::read_tensor_type(Message message, ValueInfo& info) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1):
        if (const int64_t code = message.get_int64(); code != 0) {
          info.dtype = dtype_for(code).value_or(info.dtype);
        }
        break;
      case bytes(2):
        info.shape.emplace();
        for (Message shape = message.get_message(); shape.next(1, Wire::length_delimited);) {
          info.shape->push_back(read_dimension(shape.get_message()));
        }
        break;
      default: message.skip();
    }
  }
}

ValueInfo TensorReader::read_value_info(Message message) {
  ValueInfo info;
  Message type;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): info.name = read_text(message); break;
      case bytes(2): type = message.get_message(); break;
      default: message.skip();
    }
  }
  while (type.next()) {
    switch (type.tag_and_type()) {
      case bytes(1): read_tensor_type(type.get_message(), info); continue;
      case bytes(4):
        if (std::exchange(info.is_sequence, true)) {
          model_.lacks.insert("sequences of sequences");
          break;
        }
        // Goes on with the type of the items.
        type = type.get_message();
        type = type.next(1, Wire::length_delimited) ? type.get_message() : Message();
        continue;
      case bytes(5): model_.lacks.insert("maps"); break;
      case bytes(8): model_.lacks.insert("sparse tensors"); break;
      case bytes(9): model_.lacks.insert("optional values"); break;
      default: break;
    }
    type.skip();
  }
  return info;
}

}  // namespace smalti::import::onnx
