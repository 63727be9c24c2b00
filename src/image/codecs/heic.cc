#include "image/codecs/decoder.h"

#include <cstdlib>

#include "base/fail.h"
#include "base/limits.h"
#include "base/os/shared_library.h"

namespace smalti::image {
namespace {

/// The part of libheif's stable C interface that decoding needs.
struct Libheif {
  struct Context;
  struct Handle;
  struct Image;
  struct Status {
    int code;
    int subcode;
    const char* message;
  };
  static constexpr int kUnsupportedFeature = 4;
  static constexpr int kRgb = 1;
  /// As a chroma format, and as a channel.
  static constexpr int kInterleaved = 10;

  static const Libheif& get() {
    static const Libheif loaded;
    if (!loaded.complete) {
      fail<UnsupportedError>(
          "HEIC needs libheif, which is not installed; on Debian and Ubuntu, run: apt install "
          "libheif1");
    }
    return loaded;
  }

  Libheif() {
    // Versions since 1.13 find their codecs here, and can be kept from starting threads.
    if (auto* start = library.find<Status(void*)>("heif_init")) start(nullptr);
  }

  template <class Function>
  Function* need(const char* name) {
    auto* function = library.find<Function>(name);
    complete = complete && function != nullptr;
    return function;
  }

  static const char* name() {
    const char* chosen = std::getenv("SMALTI_LIBHEIF");
    return chosen != nullptr && *chosen != '\0' ? chosen : "libheif.so.1";
  }

  SharedLibrary library{name()};
  bool complete = true;

#define SMALTI_HEIF(function, ...) \
  std::add_pointer_t<__VA_ARGS__> function = need<__VA_ARGS__>("heif_" #function)
  SMALTI_HEIF(context_alloc, Context*());
  SMALTI_HEIF(context_free, void(Context*));
  SMALTI_HEIF(context_read_from_memory_without_copy, Status(Context*, const void*, size_t, void*));
  SMALTI_HEIF(context_get_primary_image_handle, Status(Context*, Handle**));
  SMALTI_HEIF(image_handle_release, void(Handle*));
  SMALTI_HEIF(image_handle_get_width, int(Handle*));
  SMALTI_HEIF(image_handle_get_height, int(Handle*));
  SMALTI_HEIF(decode_image, Status(Handle*, Image**, int, int, void*));
  SMALTI_HEIF(image_release, void(Image*));
  SMALTI_HEIF(image_get_width, int(Image*, int));
  SMALTI_HEIF(image_get_height, int(Image*, int));
  SMALTI_HEIF(image_get_plane_readonly, const uint8_t*(Image*, int, int*));
#undef SMALTI_HEIF
  void (*set_threads)(Context*, int) =
      library.find<void(Context*, int)>("heif_context_set_max_decoding_threads");
};

void check(Libheif::Status status) {
  if (status.code == Libheif::kUnsupportedFeature) {
    fail<UnsupportedError>("libheif cannot decode this HEIC file: {}", status.message);
  }
  require(status.code == 0, "damaged HEIC: {}", status.code == 0 ? "" : status.message);
}

class HeicDecoder final : public Decoder {
 public:
  explicit HeicDecoder(std::string_view file) {
    if (heif_.set_threads != nullptr) heif_.set_threads(context_.get(), 0);
    check(heif_.context_read_from_memory_without_copy(context_.get(), file.data(), file.size(),
                                                      nullptr));
    Libheif::Handle* handle = nullptr;
    check(heif_.context_get_primary_image_handle(context_.get(), &handle));
    handle_.reset(handle);
    size_ = {heif_.image_handle_get_width(handle), heif_.image_handle_get_height(handle)};
    require(size_.width > 0 && size_.height > 0, "damaged HEIC: its image has no size");
    check_limit(Limit::kPixels, size_.width * size_.height, "the image");
  }

  Size size() const override { return size_; }
  /// The library turns the image upright. The file's EXIF block only repeats that turn.
  Orientation orientation() const override { return {}; }
  int64_t working_bytes() const override { return size_.width * size_.height * 6; }

  /// The pixels live in the decoder.
  Pixels decode(const Region& region, Workspace& /*workspace*/) override {
    constexpr int kPlane = Libheif::kInterleaved;
    Libheif::Image* image = nullptr;
    check(heif_.decode_image(handle_.get(), &image, Libheif::kRgb, kPlane, nullptr));
    image_.reset(image);
    int step = 0;
    const uint8_t* rows = heif_.image_get_plane_readonly(image, kPlane, &step);
    const Size decoded = {heif_.image_get_width(image, kPlane),
                          heif_.image_get_height(image, kPlane)};
    require(rows != nullptr && decoded == size_ && step >= size_.width * 3,
            "damaged HEIC: expected {}x{} pixels, but got {}x{}", size_.width, size_.height,
            decoded.width, decoded.height);
    return Pixels{rows, size_, 3, step}.crop(region);
  }

 private:
  template <class T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;

  const Libheif& heif_ = Libheif::get();
  Owned<Libheif::Context> context_{heif_.context_alloc(), heif_.context_free};
  Owned<Libheif::Handle> handle_{nullptr, heif_.image_handle_release};
  Owned<Libheif::Image> image_{nullptr, heif_.image_release};
  Size size_;
};

}  // namespace

std::unique_ptr<Decoder> open_heic(std::string_view file) {
  return std::make_unique<HeicDecoder>(file);
}

}  // namespace smalti::image
