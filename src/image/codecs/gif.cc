// GIF through giflib. An animation gives its first frame, and nothing after that is read.
#include <gif_lib.h>

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "image/codecs/raster.h"

namespace smalti::image {
namespace {

class GifDecoder final : public RasterDecoder {
 public:
  explicit GifDecoder(std::string_view file) : left_(file) {
    int error = 0;
    gif_.reset(DGifOpen(&left_, read, &error));
    require(gif_ != nullptr, "damaged GIF: its header cannot be read");
    for (GifRecordType record{}; record != IMAGE_DESC_RECORD_TYPE;) {
      check(DGifGetRecordType(gif_.get(), &record));
      require(record != TERMINATE_RECORD_TYPE, "damaged GIF: it has no frame");
      if (record == EXTENSION_RECORD_TYPE) read_extension();
    }
    check(DGifGetImageDesc(gif_.get()));
    const GifImageDesc& frame = gif_->Image;
    size_ = {std::max(gif_->SWidth, frame.Left + frame.Width),
             std::max(gif_->SHeight, frame.Top + frame.Height)};
    // What the frame leaves of the screen costs no bytes, so a few could fill any size.
    constexpr int64_t kCheapPixels = 1 << 24;
    require(size_.width * size_.height <= kCheapPixels + 4 * int64_t{frame.Width} * frame.Height,
            "damaged GIF: its screen has {}x{} pixels, but its frame only {}x{}", size_.width,
            size_.height, frame.Width, frame.Height);
    samples_ = {.channels = 1, .is_indexed = true, .may_be_transparent = clear_ >= 0};
    const ColorMapObject* map = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    for (int index = 0; index < (map != nullptr ? map->ColorCount : 256); ++index) {
      const auto grey = static_cast<uint8_t>(index);
      const auto [red, green, blue] =
          map != nullptr ? map->Colors[index] : GifColorType{grey, grey, grey};
      palette_[index] = {red, green, blue, 255};
    }
    if (clear_ >= 0) palette_[clear_][3] = 0;
  }

  Pixels decode_samples(Workspace& workspace) override {
    const GifImageDesc& frame = gif_->Image;
    require(frame.Width > 0 && frame.Height > 0, "damaged GIF: its frame is empty");
    uint8_t* raster = new_raster(workspace);
    if (size_ != Size{frame.Width, frame.Height})
      std::fill_n(raster, size_.width * size_.height, std::max(clear_, 0));
    const auto read_rows = [&](int first, int step) {
      for (int64_t y = frame.Top + first; y < frame.Top + frame.Height; y += step)
        check(DGifGetLine(gif_.get(), raster + y * size_.width + frame.Left, frame.Width));
    };
    read_rows(0, frame.Interlace ? 8 : 1);
    for (int step = 8; frame.Interlace && step > 1; step /= 2) read_rows(step / 2, step);
    return view_of(raster);
  }

 private:
  static int read(GifFileType* gif, GifByteType* out, int wanted) {
    std::string_view& left = *static_cast<std::string_view*>(gif->UserData);
    const size_t count = left.copy(reinterpret_cast<char*>(out), wanted);
    left.remove_prefix(count);
    return static_cast<int>(count);
  }

  void check(int status) const {
    if (status == GIF_OK) return;
    if (gif_->Error == D_GIF_ERR_NOT_ENOUGH_MEM) fail<OutOfMemoryError>("out of memory for a GIF");
    require(gif_->Error != D_GIF_ERR_READ_FAILED, "truncated GIF: it ends before its last row");
    const char* reason = GifErrorString(gif_->Error);
    fail("damaged GIF: {}", reason != nullptr ? reason : "its frame cannot be read");
  }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;
    check(DGifGetExtension(gif_.get(), &code, &block));
    if (GraphicsControlBlock control; code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
                                      DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      clear_ = control.TransparentColor;
    }
    while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
  }

  std::string_view left_;
  std::unique_ptr<GifFileType, void (*)(GifFileType*)> gif_{
      nullptr, [](GifFileType* gif) { DGifCloseFile(gif, nullptr); }};
  /// The transparent index, if there is one.
  int clear_ = NO_TRANSPARENT_COLOR;
};

}  // namespace

std::unique_ptr<Decoder> open_gif(std::string_view file) {
  return std::make_unique<GifDecoder>(file);
}

}  // namespace smalti::image
