#include "import/checkpoint/safetensors.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/json_value.h"
#include "base/shape.h"

namespace smalti::import::checkpoint {
namespace {

constexpr uint64_t kLongestHeader = 100'000'000;
constexpr int64_t kLargestSize = int64_t{1} << 52;

Weight weight_of(const JsonValue& entry, const std::shared_ptr<const MappedFile>& file,
                 std::string_view data) {
  Weight weight = {.type = entry.at("dtype").text(), .file = file};
  for (const JsonValue& size : entry.at("shape").items())
    weight.shape.push_back(size.integer(0, kLargestSize));
  const std::vector<JsonValue> offsets = entry.at("data_offsets").items();
  if (offsets.size() != 2) entry.at("data_offsets").reject("a begin and an end");
  const int64_t begin = offsets[0].integer(0, kLargestSize);
  const int64_t end = offsets[1].integer(begin, kLargestSize);
  require(end <= std::ssize(data), "the file is cut short");
  weight.bytes = data.substr(begin, end - begin);
  return weight;
}

}  // namespace

Weight Weight::part(int64_t index, int64_t count) const {
  require(!shape.empty() && shape[0] % count == 0, "{} cannot be cut in {}", to_string(shape),
          count);
  Weight piece = *this;
  piece.shape[0] /= count;
  piece.bytes = bytes.substr(bytes.size() / count * index, bytes.size() / count);
  return piece;
}

graph::ConstantPtr Weight::constant() const {
  if (type != "F32" && type != "F16" && type != "BF16")
    fail<UnsupportedError>("expected F32, F16 or BF16, but it is {}", type);
  const DType stored = type == "F32" ? DType::kFloat32 : DType::kFloat16;
  require(checked_bytes(stored, shape) == bytes.size(), "{} of {} cannot have {} bytes",
          to_string(shape), type, bytes.size());
  if (type != "BF16") return std::make_shared<const graph::Constant>(stored, shape, file, bytes);

  Tensor wide(DType::kFloat32, shape);
  auto* bits = static_cast<uint32_t*>(wide.data());
  for (size_t at = 0; at < bytes.size(); at += 2) {
    uint16_t upper = 0;
    std::memcpy(&upper, bytes.data() + at, sizeof upper);
    *bits++ = uint32_t{upper} << 16;
  }
  file->release(bytes);
  return graph::make_constant(std::move(wide));
}

void read_safetensors(const std::shared_ptr<const MappedFile>& file, Weights& weights) {
  std::string_view data = file->bytes();
  require(!data.starts_with("version https://git-lfs"),
          "this is a pointer of Git LFS, and not the weights; run git lfs pull");
  uint64_t length = 0;
  require(data.size() >= sizeof length, "the file is cut short");
  std::memcpy(&length, data.data(), sizeof length);
  data.remove_prefix(sizeof length);
  require(length <= std::min<uint64_t>(data.size(), kLongestHeader),
          "the file is cut short, or is not in the safetensors format");
  const JsonValue header = JsonValue::parse_object(data.substr(0, length));
  data.remove_prefix(length);

  std::vector<std::pair<size_t, size_t>> places;
  for (const std::string& name : header.keys()) {
    if (name == "__metadata__") continue;
    const auto [entry, is_new] = weights.emplace(name, weight_of(header.at(name), file, data));
    require(is_new, "the weight \"{}\" is also in another file", name);
    places.emplace_back(entry->second.bytes.data() - data.data(), entry->second.bytes.size());
  }
  // A name that is given twice shows as a gap.
  std::ranges::sort(places);
  places.emplace_back(data.size(), 0);
  size_t end = 0;
  for (const auto& [begin, bytes] : places) {
    require(begin == end, "the tensors overlap or leave a gap, at byte {} of the data", end);
    end += bytes;
  }
}

}  // namespace smalti::import::checkpoint
