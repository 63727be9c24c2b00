// HEIC through libheif, which turns the image upright. The file's EXIF block only repeats that
// turn.
#include <libheif/heif.h>

#include "base/fail.h"
#include "image/codecs/raster.h"

namespace smalti::image {
namespace {

class HeicDecoder final : public RasterDecoder {
 public:
  explicit HeicDecoder(std::string_view file) {
    heif_context_set_max_decoding_threads(context_.get(), 0);
    check(heif_context_read_from_memory_without_copy(context_.get(), file.data(), file.size(),
                                                     nullptr));
    heif_image_handle* handle = nullptr;
    check(heif_context_get_primary_image_handle(context_.get(), &handle));
    handle_.reset(handle);
    size_ = {heif_image_handle_get_width(handle), heif_image_handle_get_height(handle)};
    if (heif_image_handle_has_alpha_channel(handle) != 0)
      samples_ = {.channels = 4, .may_be_transparent = true};
  }

  /// The pixels live in the decoder.
  Pixels decode_samples(Workspace& /*workspace*/) override {
    constexpr heif_channel kPlane = heif_channel_interleaved;
    const heif_chroma form =
        samples_.channels == 4 ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
    heif_image* image = nullptr;
    check(heif_decode_image(handle_.get(), &image, heif_colorspace_RGB, form, nullptr));
    image_.reset(image);
    int step = 0;
    const uint8_t* rows = heif_image_get_plane_readonly(image, kPlane, &step);
    const Size decoded = {heif_image_get_width(image, kPlane),
                          heif_image_get_height(image, kPlane)};
    require(rows != nullptr && decoded == size_ && step >= size_.width * samples_.channels,
            "damaged HEIC: expected {}x{} pixels, but got {}x{}", size_.width, size_.height,
            decoded.width, decoded.height);
    return {rows, size_, samples_.channels, step};
  }

 private:
  static void check(const heif_error& error) {
    if (error.code == heif_error_Unsupported_feature)
      fail<UnsupportedError>("libheif cannot decode this HEIC file: {}", error.message);
    if (error.code != heif_error_Ok) fail("damaged HEIC: {}", error.message);
  }

  std::unique_ptr<heif_context, decltype(&heif_context_free)> context_{heif_context_alloc(),
                                                                       heif_context_free};
  std::unique_ptr<heif_image_handle, decltype(&heif_image_handle_release)> handle_{
      nullptr, heif_image_handle_release};
  std::unique_ptr<heif_image, decltype(&heif_image_release)> image_{nullptr, heif_image_release};
};

}  // namespace

extern "C" Decoder* smalti_open_image(std::string_view file) {
  [[maybe_unused]] static const heif_error kCodecsFound = heif_init(nullptr);
  return new HeicDecoder(file);
}

}  // namespace smalti::image
