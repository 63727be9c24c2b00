#include <webp/encode.h>

#include "base/fail.h"
#include "image/bytes.h"
#include "image/codecs/encoder.h"

namespace smalti::image {

std::string encode_webp(const Pixels& pixels, int quality) {
  WebPConfig config;
  WebPPicture picture;
  if (!WebPConfigInit(&config) || !WebPPictureInit(&picture)) {
    fail<UnsupportedError>("libwebp is not of the version that Smalti was built for");
  }
  if (quality == 100) {
    WebPConfigLosslessPreset(&config, /*level=*/2);
    config.exact = 1;  // keeps the colour of transparent pixels
    picture.use_argb = 1;
  } else {
    config.quality = static_cast<float>(quality);
    config.method = 2;  // several times as fast as the default, for slightly larger files
  }

  WebPMemoryWriter file;
  WebPMemoryWriterInit(&file);
  const std::unique_ptr<WebPMemoryWriter, void (*)(WebPMemoryWriter*)> file_owner(
      &file, WebPMemoryWriterClear);
  const std::unique_ptr<WebPPicture, void (*)(WebPPicture*)> picture_owner(&picture,
                                                                           WebPPictureFree);
  picture.width = static_cast<int>(pixels.size.width);
  picture.height = static_cast<int>(pixels.size.height);
  picture.writer = WebPMemoryWrite;
  picture.custom_ptr = &file;
  const auto import = pixels.channels == 4 ? WebPPictureImportRGBA : WebPPictureImportRGB;
  if (!import(&picture, pixels.data, static_cast<int>(pixels.y_step)) ||
      !WebPEncode(&config, &picture)) {
    if (picture.error_code == VP8_ENC_ERROR_PARTITION0_OVERFLOW) {
      fail<UnsupportedError>("an image of {}x{} has too much detail for WebP; use JPEG or PNG",
                             picture.width, picture.height);
    }
    fail<Error>("cannot encode the WebP: libwebp gave error {}",
                static_cast<int>(picture.error_code));
  }
  return std::string(as_chars(file.mem, file.size));
}

}  // namespace smalti::image
