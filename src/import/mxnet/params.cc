#include "import/mxnet/params.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/fail.h"
#include "base/shape.h"

namespace smalti::import::mxnet {
namespace {

constexpr uint64_t kFileMagic = 0x112;
constexpr uint32_t kVersion1 = 0xF993FAC8;
constexpr uint32_t kVersion2 = 0xF993FAC9;
constexpr uint32_t kVersion3 = 0xF993FACA;
constexpr int32_t kBfloat16 = 12;
constexpr std::array kDTypes = {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kUint8,
                                DType::kInt32,   DType::kInt8,    DType::kInt64,   DType::kBool,
                                DType::kInt16,   DType::kUint16,  DType::kUint32,  DType::kUint64};

enum Storage : int32_t { kDense, kRowSparse, kCsr };

template <class T>
T element(std::string_view bytes, int64_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

Tensor widened(const Shape& shape, const graph::Constant& bfloat16s) {
  Tensor result(DType::kFloat32, shape);
  const std::span halves = bfloat16s.tensor().values<uint16_t>();
  std::transform(halves.begin(), halves.end(), static_cast<uint32_t*>(result.data()),
                 [](uint32_t half) { return half << 16; });
  return result;
}

class ParamsReader {
 public:
  explicit ParamsReader(std::shared_ptr<const MappedFile> file)
      : file_(std::move(file)), rest_(file_->bytes()) {}

  /// Where the last item began.
  size_t offset() const { return offset_; }

  std::vector<StoredArray> read() {
    require(number<uint64_t>("the header") == kFileMagic, "this is not a file of MXNet's arrays");
    number<uint64_t>("the header");
    std::vector<StoredArray> arrays;
    for (auto count = number<uint64_t>("the number of arrays"); count > 0; --count) {
      arrays.push_back({.value = array()});
    }
    const auto names = number<uint64_t>("the number of names");
    require(names == 0 || names == arrays.size(), "there are {} names for {} arrays", names,
            arrays.size());
    for (size_t i = 0; i < names; ++i) {
      arrays[i].name = take(number<uint64_t>("a name's length"), 1, "a name");
    }
    return arrays;
  }

 private:
  std::string_view take(uint64_t count, size_t size, std::string_view what) {
    offset_ = file_->bytes().size() - rest_.size();
    require(count <= rest_.size() / size,
            "the file is cut short: {} needs {} x {} bytes, but {} are left", what, count, size,
            rest_.size());
    const std::string_view taken = rest_.substr(0, count * size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <class T>
  T number(std::string_view what) {
    return element<T>(take(1, sizeof(T), what), 0);
  }

  template <class T>
  Shape sizes(uint64_t rank) {
    const std::string_view bytes = take(rank, sizeof(T), "a shape");
    Shape shape(rank);
    for (size_t axis = 0; axis < rank; ++axis) shape[axis] = element<T>(bytes, axis);
    return shape;
  }

  /// An unknown rank becomes one unknown size.
  Shape shape() {
    const auto rank = number<int32_t>("a rank");
    return rank == -1 ? Shape{-1} : sizes<int64_t>(static_cast<uint32_t>(rank));
  }

  std::string_view elements(DType dtype, const Shape& shape) {
    return take(element_count(shape), size_of(dtype), "an array");
  }

  graph::ConstantPtr array() {
    const auto version = number<uint32_t>("an array's header");
    const bool has_storage = version == kVersion2 || version == kVersion3;
    const int32_t storage = has_storage ? number<int32_t>("a storage type") : kDense;
    require(storage >= kDense && storage <= kCsr, "the storage type {} is unknown", storage);
    const Shape stored = storage == kDense ? Shape() : shape();
    // Version 0 has no magic number, and starts with the rank.
    const Shape full = has_storage || version == kVersion1 ? shape() : sizes<uint32_t>(version);
    if (std::count(full.begin(), full.end(), -1) > 0 || (full.empty() && version != kVersion3)) {
      return nullptr;
    }

    take(2, sizeof(int32_t), "a device");
    const auto code = number<int32_t>("an element type");
    const DType dtype = code == kBfloat16 ? DType::kUint16 : dtype_of_code(code);
    const graph::ConstantPtr value =
        storage == kDense
            ? std::make_shared<const graph::Constant>(dtype, full, file_, elements(dtype, full))
            : graph::make_constant(sparse(static_cast<Storage>(storage), dtype, stored, full));
    return code == kBfloat16 ? graph::make_constant(widened(full, *value)) : value;
  }

  int64_t index_count() {
    require(dtype_of_code(number<int32_t>("an index type")) == DType::kInt64,
            "a sparse array's indices must be int64");
    return element_count(shape());
  }

  Tensor sparse(Storage storage, DType dtype, const Shape& stored, const Shape& full) {
    const int64_t start_count = storage == kCsr ? index_count() : 0;
    const int64_t count = index_count();
    const std::string_view values = elements(dtype, stored);
    const std::string_view starts = elements(DType::kInt64, {start_count});
    const std::string_view indices = elements(DType::kInt64, {count});
    require(storage == kCsr ? full.size() == 2 && (count == 0 || start_count == full[0] + 1)
                            : !full.empty(),
            "a sparse array cannot have the shape {}", to_string(full));

    // An index places a whole row, or for CSR one element within a row.
    const size_t axis = storage == kCsr ? 1 : 0;
    const int64_t piece = element_count(std::span(full).subspan(axis + 1));
    require(piece == 0
                ? values.empty()
                : element_count(stored) % piece == 0 && element_count(stored) / piece == count,
            "a sparse array has {} indices for values of shape {}", count, to_string(stored));
    Tensor dense(dtype, full);
    std::memset(dense.data(), 0, dense.size_bytes());
    const size_t bytes = piece * size_of(dtype);
    for (int64_t i = 0, row = 0; i < count; ++i) {
      while (storage == kCsr && row < full[0] && element<int64_t>(starts, row + 1) <= i) ++row;
      const auto index = element<int64_t>(indices, i);
      require(index >= 0 && index < full[axis] && row < full[0],
              "a sparse array's index {} lies outside its shape {}", index, to_string(full));
      std::memcpy(static_cast<char*>(dense.data()) + (row * full[axis] + index) * bytes,
                  values.data() + i * bytes, bytes);
    }
    return dense;
  }

  std::shared_ptr<const MappedFile> file_;
  std::string_view rest_;
  size_t offset_ = 0;
};

}  // namespace

bool is_params(std::string_view bytes) {
  return bytes.size() >= sizeof(kFileMagic) && element<uint64_t>(bytes, 0) == kFileMagic;
}

std::vector<StoredArray> read_params(const std::shared_ptr<const MappedFile>& file) {
  require(!file->bytes().starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the weights; fetch them with `git lfs pull`");
  ParamsReader reader(file);
  try {
    std::vector<StoredArray> arrays = reader.read();
    file->release(file->bytes());
    return arrays;
  } catch (const Error&) {
    rethrow_at(fmt::format("at offset {}", reader.offset()));
  }
}

Weights read_weights(const std::shared_ptr<const MappedFile>& file) {
  const std::vector<StoredArray> arrays = read_params(file);
  Weights weights;
  for (const auto& [name, value] : arrays) {
    if (value && (name.starts_with("arg:") || name.starts_with("aux:"))) {
      weights.by_name[name.substr(4)] = value;
    }
  }
  if (!weights.by_name.empty()) {
    weights.likely_cause =
        fmt::format("the file has {} others, such as \"{}\", so it may be of another graph",
                    weights.by_name.size(), weights.by_name.begin()->first);
  } else if (arrays.empty() || arrays[0].name.empty()) {
    weights.likely_cause = "the file has no named arrays";
  } else {
    weights.likely_cause = fmt::format(
        "the file's names, such as \"{}\", lack \"arg:\" or \"aux:\", as when Gluon's "
        "save_parameters wrote it; use the file that export writes",
        arrays[0].name);
  }
  return weights;
}

DType dtype_of_code(int64_t code) {
  if (code == kBfloat16) fail<UnsupportedError>("bfloat16");
  require(code >= 0 && code < std::ssize(kDTypes), "the element type {} is unknown", code);
  return kDTypes[code];
}

int code_of(DType dtype) {
  return static_cast<int>(std::find(kDTypes.begin(), kDTypes.end(), dtype) - kDTypes.begin());
}

}  // namespace smalti::import::mxnet
