// AVIF through libavif, set up as Pillow sets it up. A sequence gives its first frame.
#include <avif/avif.h>

#include "base/fail.h"
#include "image/bytes.h"
#include "image/codecs/raster.h"

namespace smalti::image {
namespace {

class AvifDecoder final : public RasterDecoder {
 public:
  explicit AvifDecoder(std::string_view file) {
    if (!avif_) throw std::bad_alloc();
    // Many encoders break these two rules.
    avif_->strictFlags &= ~(AVIF_STRICT_CLAP_VALID | AVIF_STRICT_PIXI_REQUIRED);
    avif_->ignoreExif = avif_->ignoreXMP = AVIF_TRUE;
    check(avifDecoderSetIOMemory(avif_.get(), data_of(file), file.size()));
    check(avifDecoderParse(avif_.get()));
    const avifImage& image = *avif_->image;
    size_ = {image.width, image.height};
    if (avif_->alphaPresent != 0) samples_ = {.channels = 4, .may_be_transparent = true};

    // It is turned anticlockwise, and then mirrored.
    const int turns = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0 ? image.irot.angle % 4 : 0;
    orientation_ = {
        .mirror_x = turns == 1 || turns == 2, .mirror_y = turns >= 2, .transpose = turns % 2 == 1};
    if ((image.transformFlags & AVIF_TRANSFORM_IMIR) != 0) {
      const auto [is_left_to_right] = image.imir;  // whose name differs between versions
      ((is_left_to_right != 0) != orientation_.transpose ? orientation_.mirror_x
                                                         : orientation_.mirror_y) ^= true;
    }
  }

  Pixels decode_samples(Workspace& workspace) override {
    check(avifDecoderNextImage(avif_.get()));
    avifRGBImage rgb;
    avifRGBImageSetDefaults(&rgb, avif_->image);
    require(Size{rgb.width, rgb.height} == size_,
            "damaged AVIF: expected {}x{} pixels, but got {}x{}", size_.width, size_.height,
            rgb.width, rgb.height);
    rgb.depth = 8;
    rgb.format = samples_.channels == 4 ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
    rgb.pixels = new_raster(workspace);
    rgb.rowBytes = rgb.width * samples_.channels;
    check(avifImageYUVToRGB(avif_->image, &rgb));
    return view_of(rgb.pixels);
  }

 private:
  static void check(avifResult result) {
    if (result == AVIF_RESULT_OUT_OF_MEMORY) fail<OutOfMemoryError>("out of memory for an AVIF");
    require(result == AVIF_RESULT_OK, "damaged AVIF: {}", avifResultToString(result));
  }

  std::unique_ptr<avifDecoder, void (*)(avifDecoder*)> avif_{avifDecoderCreate(),
                                                             avifDecoderDestroy};
};

}  // namespace

extern "C" Decoder* smalti_open_image(std::string_view file) { return new AvifDecoder(file); }

}  // namespace smalti::image
