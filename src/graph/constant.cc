#include "graph/constant.h"

#include <algorithm>
#include <atomic>

#include "base/os/fork_safe.h"

namespace smalti::graph {
namespace {

std::atomic<uint64_t> next_id{1};

}  // namespace

Constant::Constant(Tensor tensor)
    : dtype_(tensor.dtype()), shape_(tensor.shape()), id_(next_id++), tensor_(std::move(tensor)) {}

Constant::Constant(DType dtype, Shape shape, std::shared_ptr<const MappedFile> file,
                   std::string_view bytes)
    : dtype_(dtype),
      shape_(std::move(shape)),
      id_(next_id++),
      file_(std::move(file)),
      bytes_(bytes) {}

const Tensor* Constant::loaded() const {
  if (!file_) return &*tensor_;
  const BriefLock lock;
  return tensor_ ? &*tensor_ : nullptr;
}

const Tensor& Constant::tensor() const {
  if (const Tensor* tensor = loaded()) return *tensor;
  Tensor copy(dtype_, shape_);
  constexpr size_t kPiece = size_t{16} << 20;  // so that the elements are never in memory twice
  for (size_t at = 0; at < bytes_.size(); at += kPiece) {
    const std::string_view piece = bytes_.substr(at, kPiece);
    std::ranges::copy(piece, static_cast<char*>(copy.data()) + at);
    file_->release(piece);
  }
  check_file();
  const BriefLock lock;
  if (!tensor_) tensor_ = std::move(copy);
  return *tensor_;
}

void Constant::read(FunctionRef<void(const void*)> reader) const {
  if (const Tensor* tensor = loaded()) return reader(tensor->data());
  reader(bytes_.data());
  file_->release(bytes_);
  check_file();
}

const void* Constant::table_in_file() const {
  constexpr size_t kLeastBytes = size_t{64} << 20;
  return bytes_.size() >= kLeastBytes && loaded() == nullptr ? bytes_.data() : nullptr;
}

template <class Form>
Form Constant::remembered(std::map<std::string, Form>& forms, const std::string& key,
                          FunctionRef<Form()> make) const {
  {
    const BriefLock lock;
    if (const auto found = forms.find(key); found != forms.end()) return found->second;
  }
  const Form made = make();
  const BriefLock lock;
  return forms.try_emplace(key, made).first->second;
}

Constant::Packed Constant::packed(const std::string& key,
                                  FunctionRef<Packed(const void*)> pack) const {
  return remembered<Packed>(packed_, key, [&] {
    Packed made;
    read([&](const void* elements) { made = pack(elements); });
    return made;
  });
}

Constant::Derived Constant::derived(const std::string& key, FunctionRef<Derived()> make) const {
  return remembered(derived_, key, make);
}

Constant::Derived Constant::unloaded() const {
  return file_ ? std::make_shared<const Constant>(dtype_, shape_, file_, bytes_) : nullptr;
}

}  // namespace smalti::graph
